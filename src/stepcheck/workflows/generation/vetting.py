"""A model's draft, held against the material that it was written from."""

import hashlib
import re
from typing import Any

from referencing.exceptions import Unresolvable

from stepcheck.checks.grounding.values import covers
from stepcheck.formats.source_material import Piece, ToolSchema
from stepcheck.model.errors import did_you_mean
from stepcheck.model.fields import listed
from stepcheck.model.json_schema import schema_errors
from stepcheck.model.patterns import SlowPattern
from stepcheck.model.suite import Suite
from stepcheck.model.traits import Toolbox
from stepcheck.model.values import as_text, from_text, show
from stepcheck.text.folding import fold
from stepcheck.text.scan import scan
from stepcheck.workflows.generation.batch import SAYS_SOMETHING, Unfit, writes

_HOUSE_RULES = ("metadata", "mocks", "budget", "forbid", "order", "skip", "severity", "allow_tools")
"""The suite's defaults that hold whatever is asked."""


def vetted(draft: Any, piece: Piece, suite: Suite) -> dict[str, Any]:
    """The fields of a case. Only known keys are taken, so a model can't switch a check off or add a mock."""
    if not isinstance(draft, dict) or not isinstance(asked := draft.get("input"), str) or not fold(asked):
        raise Unfit("it has no input")
    stem = re.sub(r"\W+", "-", piece.file.stem).strip("-")
    fields = {name: suite.defaults[name] for name in _HOUSE_RULES if suite.defaults.get(name) is not None}
    fields |= {"case_id": f"{stem}-{hashlib.sha256(fold(asked).encode()).hexdigest()[:6]}", "input": asked}
    if not piece.tools:
        return fields | _answer(draft, piece)
    toolbox = Toolbox(suite.tools)
    reads = [tool.name for tool in piece.tools if not writes(tool.name, toolbox, tool.read_only)]
    return fields | _calls(draft, piece) | {"allow_tools": [*listed(fields.get("allow_tools")), *reads]}


def _answer(draft: dict[str, Any], piece: Piece) -> dict[str, Any]:
    answer = draft.get("expected_answer")
    if answer is None or not fold(answer := as_text(answer)):
        raise Unfit("it has no success criterion")
    evidence = [_passage(as_text(quote), piece.text) for quote in listed(draft.get("evidence"))]
    if not evidence:
        raise Unfit("it gives no evidence")
    if lacking := _unfound(answer, "\n".join(evidence)):
        raise Unfit(f"the expected {show(lacking)} is not in its evidence")
    return {"tags": ["from-document"], "expected_answer": answer, "reference_evidence": evidence}


def _passage(quote: str, document: str) -> str:
    """The document's own words. White space and Markdown's emphasis may differ; a number may not be cut short."""
    characters = re.sub(r"[\s*`]", "", quote)
    before = r"(?<!\d)(?<!\d[.,])" if characters[:1].isdigit() else ""
    after = r"(?![.,]?\d)" if characters[-1:].isdigit() else ""
    found = fold(quote) and re.search(before + r"[\s*`]*".join(map(re.escape, characters)) + after, document)
    if not found:
        raise Unfit(f"its evidence {show(quote, 50)} is not in the document")
    return found[0]


def _unfound(text: str, source: str) -> str | None:
    known = scan(source)
    return next((fact.text for fact in scan(text) if not any(covers(given, fact) for given in known)), None)


def _calls(draft: dict[str, Any], piece: Piece) -> dict[str, Any]:
    if not isinstance(calls := draft.get("calls"), list):
        raise Unfit("it has no success criterion")
    tools = {tool.name: tool for tool in piece.tools}
    expected = []
    for call in calls:
        name = as_text(call.get("name") if isinstance(call, dict) else call)
        if name not in tools:
            raise Unfit(f'there is no tool "{name}". {did_you_mean(name, tools)}')
        args = from_text(call.get("arguments") or {}) if isinstance(call, dict) else {}
        _check_arguments(args, tools[name], draft["input"])
        expected.append({"name": name, "args": args or None})
    return {"tags": ["from-tools"], "expect_tools": expected, "expect_output": None if calls else SAYS_SOMETHING}


def _check_arguments(args: Any, tool: ToolSchema, asked: str) -> None:
    if not isinstance(args, dict):
        raise Unfit(f"the arguments of {tool.name} are not a JSON object")
    known = tool.parameters.get("properties", {})
    for name, value in args.items():
        if name not in known:
            raise Unfit(f'{tool.name} has no argument "{name}". {did_you_mean(name, known)}')
        is_a_choice = isinstance(known[name], dict) and "enum" in known[name]
        if not is_a_choice and (lacking := _unfound(as_text(value), asked)):
            raise Unfit(f"{tool.name} is to get {show(lacking)}, which the input doesn't give")
    # A case lists only the arguments that it is sure of.
    schema = {key: value for key, value in tool.parameters.items() if key != "required"}
    try:
        error = next(schema_errors(schema, args), None)
    except (Unresolvable, RecursionError):
        raise Unfit(f"the schema of {tool.name} has a $ref that can't be followed") from None
    except SlowPattern as slow:
        raise Unfit(f"in the schema of {tool.name}, {slow}") from None
    if error:
        raise Unfit(f"the arguments don't fit {tool.name}: {error.message}")
