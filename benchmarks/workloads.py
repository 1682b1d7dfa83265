"""The cases and traces that every tool is timed on."""

import json
from collections.abc import Iterable
from pathlib import Path

RECORDED_CASES = 50


def _written(path: Path, rows: Iterable[dict]) -> Path:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    return path


def live_cases(folder: Path, count: int) -> Path:
    calls = [{"name": "look_up", "args": {"key": key}} for key in "abc"]
    rows = ({"case_id": f"c{n}", "input": "go", "expect_output": "abc", "expect_tools": calls} for n in range(count))
    return _written(folder / f"cases-{count}.jsonl", rows)


def _calls(case: int) -> list[dict]:
    return [{"name": f"get_part_{n}", "args": {"order_id": f"A{case}", "page": n}} for n in range(10)]


def recorded_cases(folder: Path) -> Path:
    rows = ({"case_id": f"c{n}", "expect_tools": _calls(n)} for n in range(RECORDED_CASES))
    return _written(folder / "recorded-cases.jsonl", rows)


def _conversation(number: int) -> dict:
    case = number % RECORDED_CASES
    messages: list[dict] = [{"role": "user", "content": f"Where is order A{case}?"}]
    for n, call in enumerate(_calls(case)):
        function = {"name": call["name"], "arguments": json.dumps(call["args"])}
        request = {"id": f"call-{n}", "type": "function", "function": function}
        messages.append({"role": "assistant", "content": "", "tool_calls": [request]})
        result = json.dumps({"status": "shipped", "parcel": number * 10 + n})
        messages.append({"role": "tool", "tool_call_id": request["id"], "content": result})
    messages.append({"role": "assistant", "content": f"Order A{case} is on its way."})
    return {"trace_id": f"t{number}", "case_id": f"c{case}", "messages": messages}


def recorded_traces(folder: Path, count: int) -> Path:
    return _written(folder / f"traces-{count}.jsonl", map(_conversation, range(count)))
