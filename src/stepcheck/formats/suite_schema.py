"""The JSON Schema that editors use to complete and check a suite file."""

from typing import Any

from stepcheck.model.suite import Suite


def suite_schema() -> dict[str, Any]:
    suite = Suite.model_json_schema()
    definitions = suite.pop("$defs")
    case = definitions["Case"]
    case["properties"]["case_id"] = {"type": ["string", "integer"]}
    case["properties"]["expected_answer"]["anyOf"].append({"type": "number"})
    one_case = {"$ref": "#/$defs/Case"}
    path = {"type": "string", "description": "A path or glob of files that hold cases."}
    suite["properties"]["cases"] = {"anyOf": [{"type": "array", "items": {"anyOf": [one_case, path]}}, path]}
    suite["properties"]["defaults"] = {key: value for key, value in case.items() if key != "required"}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "stepcheck suite",
        "anyOf": [suite, {"type": "array", "items": one_case}, one_case],
        "$defs": definitions,
    }
