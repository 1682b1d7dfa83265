"""with_inspect.py CASES: run the cases with no model, check the answer and the calls. Prints how many passed."""

import json
import sys
from pathlib import Path

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageAssistant, ModelOutput, execute_tools
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import solver
from inspect_ai.tool import ToolCall, tool


@tool
def look_up():
    async def execute(key: str) -> str:
        """Look a key up.

        Args:
            key: What to look up.
        """
        return key

    return execute


@solver
def agent():
    tools = [look_up()]

    async def solve(state, generate):
        calls = [ToolCall(id=key, function="look_up", arguments={"key": key}) for key in "abc"]
        state.messages.append(ChatMessageAssistant(content="", tool_calls=calls))
        results, _ = await execute_tools(state.messages, tools)
        state.messages.extend(results)
        state.output = ModelOutput.from_content("scripted", "".join(result.text for result in results))
        return state

    return solve


@scorer(metrics=[accuracy()])
def answer_and_calls():
    async def score(state, target):
        made = [call for message in state.messages for call in getattr(message, "tool_calls", None) or ()]
        calls = [{"name": call.function, "args": call.arguments} for call in made]
        return Score(value=state.output.completion == target.text and calls == state.metadata["calls"])

    return score


rows = map(json.loads, Path(sys.argv[1]).read_text(encoding="utf-8").splitlines())
samples = [
    Sample(id=row["case_id"], input=row["input"], target=row["expect_output"], metadata={"calls": row["expect_tools"]})
    for row in rows
]
task = Task(dataset=samples, solver=agent(), scorer=answer_and_calls())
(log,) = eval(task, model=None, max_samples=64, display="none")
print(round(log.results.scores[0].metrics["accuracy"].value * len(samples)))
