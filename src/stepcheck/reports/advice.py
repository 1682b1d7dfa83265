"""What to look at first, for each cause of failure, the findings behind one, and each warning about approvals."""

from typing import NamedTuple

from stepcheck.model.stats import Stats


class Advice(NamedTuple):
    en: str
    zh: str


ADVICE = {
    "environment": Advice(
        "Not the model: look for a bug in a tool, a missing permission, or a broken environment or judge.",
        "不是模型的问题：先查工具自身的缺陷、缺少的权限，以及环境或评审模型是否出了故障。",
    ),
    "fault_handling": Advice(
        "Look at what the agent does after a call fails: say in the prompt when to retry, check or give up.",
        "先看调用失败后智能体做了什么：在提示词里写明何时重试、何时核实、何时放弃。",
    ),
    "crash": Advice(
        "Read the trace's error: an exception that nothing caught, a time-out or the step limit.",
        "先看轨迹里的错误信息：未捕获的异常、超时，或达到步数上限。",
    ),
    "hallucination": Advice(
        "Compare the answer with what the tools returned, and let the agent say that it doesn't know.",
        "把回答与工具的返回结果对照，并允许智能体回答“不知道”。",
    ),
    "planning": Advice(
        "Check that the prompt says which steps must come first, and when to stop.",
        "检查提示词是否写明了步骤的先后顺序和停止条件。",
    ),
    "tool_use": Advice(
        "Read the tools' names, descriptions and parameters as the model sees them.",
        "站在模型的角度，检查工具的名称、描述和参数。",
    ),
    "wrong_result": Advice(
        "No step was at fault: check the data that the tools returned, then the prompt and what the case expects.",
        "各步骤本身没有问题：先查工具返回的数据，再查提示词和用例的预期。",
    ),
    "budget": Advice(
        "Look for the slowest steps and those with the most tokens, and for long tool results.",
        "先找最慢、最耗 token 的步骤，以及过长的工具返回结果。",
    ),
    "missing_call": Advice(
        "Look for a vague tool description: it should say when to use the tool.",
        "先查工具描述是否含糊：应写明何时使用该工具。",
    ),
    "extra_call": Advice(
        "Look for tools that overlap: merge them, or say how they differ.",
        "先查工具的功能是否重叠：合并它们，或写明区别。",
    ),
    "bad_args": Advice(
        "Look for parameters with no type, format or example.",
        "先查参数是否缺少类型、格式或示例。",
    ),
    "duplicate_call": Advice(
        "Look for retries with no idempotency key.",
        "先查重试时是否缺少幂等键。",
    ),
    "failed_call": Advice(
        "The arguments were right: look for a bug in the tool or a missing permission before blaming the model.",
        "参数是对的：先查工具自身的缺陷或缺少的权限，再怀疑模型。",
    ),
    "mostly_rejected": Advice(
        "People reject most requests: the agent proposes actions that it should not. Read the rejected ones.",
        "大多数请求被人工拒绝：智能体在提出不该执行的操作。请查看被拒绝的请求。",
    ),
    "approved_at_once": Advice(
        "People approve nearly every request at once: they may not be reading them. Ask only about risky actions.",
        "几乎所有请求都被立即批准：审批人可能没有细看。建议只对高风险操作请求审批。",
    ),
}


def behind(stats: Stats, cause: str) -> list[tuple[str, int, Advice | None]]:
    """The findings in the traces with this cause, the commonest first, each with its count and any advice."""
    return [(code, count, ADVICE.get(code)) for code, count in stats.cause_findings.get(cause, {}).items()]
