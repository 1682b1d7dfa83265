"""What stepcheck itself costs: the CPU time of a trial with everything stored, and the time to start.

python benchmarks/harness.py
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import stepcheck

CASES = 5000


@stepcheck.tool(writes=False)
def look_up(key: str) -> str:
    return key


def agent(message: str) -> str:
    return "".join(look_up(key) for key in "abc")


def cpu_ms_a_trial(store: Path) -> float:
    cases = [{"case_id": n, "input": "go", "expect_output": "abc", "expect_tools": ["look_up"]} for n in range(CASES)]
    suite = stepcheck.load_suite(cases)
    stepcheck.run(cases[:1], agent=agent, store=store)  # imports, and makes the store
    before = time.process_time()
    run = stepcheck.run(suite, agent=agent, store=store)
    spent = time.process_time() - before
    assert run.passed
    return spent * 1000 / CASES


def seconds_for_help() -> float:
    before = time.perf_counter()
    subprocess.run([sys.executable, "-m", "stepcheck", "--help"], capture_output=True, check=True)
    return time.perf_counter() - before


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        cost = min(cpu_ms_a_trial(Path(folder, f"{attempt}.db")) for attempt in range(3))
    print(f"a trial of 3 tool calls, run, graded and stored: {cost:.2f} ms of CPU")
    print(f"stepcheck --help: {min(seconds_for_help() for _ in range(5)):.2f} s")


if __name__ == "__main__":
    main()
