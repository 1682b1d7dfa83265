"""Which field of a case each column of a table fills."""

import re
from collections.abc import Collection
from difflib import get_close_matches

from stepcheck.formats.tables import plain_heading
from stepcheck.model.case import Budget, Case, Criteria, ExpectedVerdict, SimulatedUser
from stepcheck.model.errors import did_you_mean

_PARTS = {
    "budget": list(Budget.model_fields),
    "evaluation_criteria": list(Criteria.model_fields),
    "user": list(SimulatedUser.model_fields),
    "expect_check": list(ExpectedVerdict.model_fields),
}
_WITH_ANY_KEYS = ("input", "metadata", "severity")
_FIELDS = [*Case.model_fields, *(f"{field}.{part}" for field, parts in _PARTS.items() for part in parts)]
_CHINESE = {
    "case_id": "用例编号 用例ID",
    "input": "输入 用户输入 用户问题",
    "category": "类别 分类",
    "difficulty": "难度",
    "tags": "标签",
    "expected_answer": "期望答案 预期答案 参考答案 标准答案",
    "expect_output": "期望输出 预期输出",
    "expect_state": "期望状态 预期状态",
    "reference_evidence": "参考证据",
    "expected_plan": "期望计划 预期计划",
    "forbidden_behavior": "禁止行为",
    "expect_tools": "期望工具 预期工具",
    "allow_tools": "允许工具",
    "forbid": "禁止工具",
    "order": "调用顺序",
    "evaluation_criteria.success_criteria": "成功标准",
    "evaluation_criteria.hallucination_criteria": "幻觉标准",
    "evaluation_criteria.plan_error_criteria": "规划错误标准",
}

HEADINGS = (
    {field: field for field in _FIELDS}
    | {field.replace(".", "_"): field for field in _FIELDS}
    | {part: f"evaluation_criteria.{part}" for part in Criteria.model_fields}
    | {"user_query": "input"}
    | {heading: field for field, headings in _CHINESE.items() for heading in headings.split()}
)
"""The field, or `field.part`, that each known heading stands for."""

_PLAIN = {plain_heading(heading): heading for heading in HEADINGS}
# These look like no field, but in a table that lacks the field they are surely meant for it.
_OTHER_WORDS = {
    "case_id": "id case name 编号",
    "input": "question query prompt 问题",
    "expected_answer": "expected expectedresult 预期结果 期望结果",
    "forbid": "forbidtools forbiddentools",
    "order": "toolorder callorder",
    "budget.tool_calls": "toolcalls maxtoolcalls",
    "budget.model_calls": "modelcalls maxmodelcalls",
}
_MEANT = {word: field for field, words in _OTHER_WORDS.items() for word in words.split()}
_EVERYDAY = re.compile(r"(?:order|user|source|input)(?:id|no|url|name|type|date|time|tokens)")
_REMARK = re.compile(r"\(.*\)|[*:]+$|\d+$")  # "input (required)", "input*", "input 2"


def field_of(heading: str, headings: Collection[str]) -> str | None:
    """None for a column of the user's own. One that was probably meant for a field raises ValueError."""
    if heading in HEADINGS:
        return HEADINGS[heading]
    start, dot, part = heading.partition(".")
    if dot and (field := HEADINGS.get(_PLAIN.get(plain_heading(start), ""))):
        if field in _WITH_ANY_KEYS and part.strip():
            return f"{field}.{part.strip()}"
        if field in _PARTS:
            raise ValueError(f"unknown column. {did_you_mean(heading, (f'{field}.{p}' for p in _PARTS[field]))}")
        raise ValueError(f'{field} has no parts of its own. Write all of it in one column, "{field}".')
    if meant := _resembled(heading, {HEADINGS.get(other) for other in headings}):
        raise ValueError(f'unknown column. Did you mean "{meant}"? If it is your own, name it "metadata.{heading}".')
    return None


def _resembled(heading: str, filled: Collection[str | None]) -> str | None:
    plain = _REMARK.sub("", plain_heading(heading))
    if plain in _MEANT:
        return None if _MEANT[plain] in filled else _MEANT[plain]
    if _EVERYDAY.fullmatch(plain):
        return None
    close = get_close_matches(plain, _PLAIN, n=1, cutoff=0.8)
    if not close and (start := plain.partition(".")[0]) != plain:  # "metdata.owner"
        close = get_close_matches(start, _PLAIN, n=1, cutoff=0.8)
    return _PLAIN[close[0]] if close else None
