"""with_pydantic_evals.py CASES SECONDS: run the cases and check the answer and the calls. Prints how many passed."""

import asyncio
import json
import sys
from dataclasses import dataclass
from pathlib import Path

from pydantic_evals import Case, Dataset, set_eval_attribute
from pydantic_evals.evaluators import EqualsExpected, Evaluator, EvaluatorContext

WAIT = float(sys.argv[2])


def look_up(key: str, calls: list[dict]) -> str:
    calls.append({"name": "look_up", "args": {"key": key}})
    return key


async def agent(message: str) -> str:
    if WAIT:
        await asyncio.sleep(WAIT)
    calls: list[dict] = []
    answer = "".join(look_up(key, calls) for key in "abc")
    set_eval_attribute("calls", calls)
    return answer


@dataclass
class ExpectedCalls(Evaluator):
    def evaluate(self, ctx: EvaluatorContext) -> bool:
        return ctx.attributes["calls"] == ctx.metadata


rows = map(json.loads, Path(sys.argv[1]).read_text(encoding="utf-8").splitlines())
cases = [
    Case(name=row["case_id"], inputs=row["input"], expected_output=row["expect_output"], metadata=row["expect_tools"])
    for row in rows
]
dataset = Dataset(name="benchmark", cases=cases, evaluators=[EqualsExpected(), ExpectedCalls()])
report = dataset.evaluate_sync(agent, max_concurrency=64, progress=False)
print(sum(all(check.value for check in case.assertions.values()) for case in report.cases))
