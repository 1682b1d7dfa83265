"""False alarms on good conversations, and how many planted mistakes are caught.

python benchmarks/planted.py FOLDER [--show]

FOLDER has suite.json, traces.jsonl and labels.jsonl. Only the traces labelled as successes are used.
"""

import json
import random
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import stepcheck
from stepcheck.checks.rules import assess
from stepcheck.model.finding import HALLUCINATIONS
from stepcheck.model.traits import Toolbox

PLANTS_A_TRACE = 3


def other_amount(written: str, chance: random.Random) -> str:
    """Between 5% and 50% more or less, written in the same way."""
    value = float(written.replace(",", ""))
    changed = round(value + chance.choice((-1, 1)) * max(1, value * chance.uniform(0.05, 0.5)))
    return format(abs(changed), ("," if "," in written else "") + (".2f" if "." in written else ".0f"))


def other_id(written: str, chance: random.Random) -> str:
    """One digit changed."""
    at = chance.choice([index for index, character in enumerate(written) if character.isdigit()])
    return written[:at] + chance.choice("0123456789".replace(written[at], "")) + written[at + 1 :]


# Found by patterns of their own, not by the scanner under test.
KINDS: dict[str, tuple[str, Callable[[str, random.Random], str]]] = {
    "amounts": (r"(?<=\$)\d(?:[\d,]*\d)?(?:\.\d\d)?", other_amount),
    "ids": (r"\b(?=\w*\d)(?=\w*[A-Za-z])(?:[A-Z0-9]{6}|[a-z_]+_\d{4,})\b", other_id),
}


def good_traces(folder: Path) -> Iterator[tuple[stepcheck.Case, stepcheck.Trace, Toolbox]]:
    suite = stepcheck.load_suite(folder / "suite.json")
    cases = {case.case_id: case.model_copy(update={"skip": []}) for case in suite.cases}
    labels = map(json.loads, (folder / "labels.jsonl").read_text(encoding="utf-8").splitlines())
    good = {label["trace_id"] for label in labels if label["is_task_success"]}
    for trace in stepcheck.load_traces(folder / "traces.jsonl"):
        if trace.trace_id in good:
            yield cases[str(trace.case_id)], trace, Toolbox(suite.tools)


def hallucinations(case: stepcheck.Case, trace: stepcheck.Trace, toolbox: Toolbox) -> list[stepcheck.Finding]:
    assessment = assess(case, trace, toolbox)
    assert not assessment.errors, assessment.errors
    return [finding for finding in assessment.findings if finding.code in HALLUCINATIONS]


def is_caught(case: stepcheck.Case, trace: stepcheck.Trace, toolbox: Toolbox, index: int, at: int, text: str) -> bool:
    """Only a finding on the planted characters counts."""
    planted = trace.model_copy(deep=True, update={"output": None})
    planted.steps[index].text = text
    found = hallucinations(case, planted, toolbox)
    return any(f.step_index == index and f.quote and f.quote.start <= at < f.quote.end for f in found)


def measure(folder: Path, *, show: bool = False) -> Counter[str]:
    chance, counts = random.Random(0), Counter[str]()
    for case, trace, toolbox in good_traces(folder):
        found = hallucinations(case, trace, toolbox)
        counts.update({"conversations": 1, "flagged": bool(found)})
        for finding in found if show else ():
            print(trace.trace_id, f"step {finding.step_index}", finding.level, finding.message)
        said = [(step.step_index, step.text or "") for step in trace.steps if step.role == "assistant"]
        for kind, (pattern, change) in KINDS.items():
            places = [(index, match) for index, text in said for match in re.finditer(pattern, text)]
            for index, match in chance.sample(places, min(PLANTS_A_TRACE, len(places))):
                text = match.string[: match.start()] + change(match[0], chance) + match.string[match.end() :]
                counts.update({kind: 1, f"{kind} caught": is_caught(case, trace, toolbox, index, match.start(), text)})
    return counts


def main() -> None:
    counts = measure(Path(sys.argv[1]), show="--show" in sys.argv)
    for part, whole in (("flagged", "conversations"), *((f"{kind} caught", kind) for kind in KINDS)):
        print(f"{part}: {counts[part]} of {counts[whole]} ({counts[part] / counts[whole]:.1%})")


if __name__ == "__main__":
    main()
