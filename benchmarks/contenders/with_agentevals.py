"""with_agentevals.py CASES TRACES: match each trace's calls, in any order, to its case's. Prints how many passed."""

import json
import sys
from pathlib import Path

from agentevals.trajectory.match import create_trajectory_match_evaluator


def reference(case: dict) -> list[dict]:
    functions = ({"name": call["name"], "arguments": json.dumps(call["args"])} for call in case["expect_tools"])
    return [{"role": "assistant", "content": "", "tool_calls": [{"function": function}]} for function in functions]


cases, traces = (map(json.loads, Path(name).read_text(encoding="utf-8").splitlines()) for name in sys.argv[1:])
references = {case["case_id"]: reference(case) for case in cases}
match = create_trajectory_match_evaluator(trajectory_match_mode="unordered")
print(sum(match(outputs=t["messages"], reference_outputs=references[t["case_id"]])["score"] for t in traces))
