"""What a shadow run and a canary show."""

from collections import Counter
from collections.abc import Iterator

from stepcheck.metrics.rollout import harm
from stepcheck.model.drift import Drift, WriteDrift
from stepcheck.model.errors import counted
from stepcheck.model.trace import ToolCall
from stepcheck.reports import changes, words
from stepcheck.reports.terminal.layout import Cell, Line, dim, line, table, text
from stepcheck.workflows.rollout import Rollout
from stepcheck.workflows.shadow import Shadowed

_MOST_DRIFTS = 10


def is_notable(drift: Drift) -> bool:
    return bool(drift.writes) or drift.answer == "different"


def drifted(drift: Drift) -> Iterator[Line]:
    yield line(
        text("DIFFERS", "bold yellow"), " ", text(drift.source_trace, "bold"), f": {words.one_line(drift.input, 90)}"
    )
    rows = [row for write in drift.writes or () for row in _write_rows(write)]
    if drift.answer != "same":
        rows.append(["production said", words.one_line(drift.production_answer, 140)])
        rows.append(["candidate says", words.one_line(drift.candidate_answer, 140)])
    yield from table([*rows, [dim("trace"), dim(drift.trace_id)]])
    yield line()


def _write_rows(write: WriteDrift) -> list[list[Cell]]:
    before, after = (
        ToolCall(name=write.tool, args=args).signature(120) for args in (write.production, write.candidate)
    )
    if write.change == "changed":
        return [["production called", before], ["candidate would call", after]]
    return [["candidate would add", after] if write.change == "added" else ["candidate would skip", before]]


def drifts(shadowed: Shadowed) -> Iterator[Line]:
    notable = sorted(filter(is_notable, shadowed.drifts), key=lambda drift: not drift.writes)
    for drift in notable[:_MOST_DRIFTS]:
        yield from drifted(drift)
    if len(notable) > _MOST_DRIFTS:
        yield from (dim(f"{len(notable) - _MOST_DRIFTS:,} more differ, which --json lists"), line())


def shadow_summary(shadowed: Shadowed) -> Iterator[Line]:
    run, all_drifts = shadowed.run, shadowed.drifts
    yield line(text(f"Shadow run {run.run_id}", "bold"), f"  {words.subject(run)}: {counted(len(all_drifts), 'input')}")
    writes = Counter("unknown" if d.writes is None else "different" if d.writes else "same" for d in all_drifts)
    calls = Counter(f"{write.tool} {write.change}" for d in all_drifts for write in d.writes or ())
    trials = Counter(
        {"fail": "failed", "error": "in error"}.get(trial.status, "with nothing found") for trial in run.trials
    )
    rows: list[list[Cell]] = [
        [dim("writes"), _tally(writes) + (f" ({_tally(calls)})" if calls else "")],
        [dim("answers"), _tally(Counter(drift.answer for drift in all_drifts))],
        [dim("checks"), _tally(trials)],
    ]
    if left_out := shadowed.without_input:
        rows.append([dim("note"), f"{counted(len(left_out), 'trace')} had no input: {words.some(left_out)}"])
    yield from table(rows)
    if run.stopped_because:
        yield text(f"Stopped early: {run.stopped_because}", "bold red")


def _tally(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.most_common()) or "none"


def rollout_report(found: Rollout) -> Iterator[Line]:
    a, b = found.current, found.candidate
    rows: list[list[Cell]] = [
        list(map(dim, ("", a.variant, b.variant, "change", "interval"))),
        ["traces", f"{a.traces:,}", f"{b.traces:,}"],
    ]
    if (a.counted, b.counted) != (a.traces, b.traces):
        rows.append(["users", f"{a.counted:,}", f"{b.counted:,}"])
    for name, one in found.metrics.items():
        delta, low, high = (changes.signed("success", value) for value in (one.delta, one.low, one.high))
        rows.append([words.spaced(name), words.percent(one.a), words.percent(one.b), delta, f"{low} to {high}"])
    yield from table(rows, "<>>>>")
    deciding = found.metrics[found.decided_by]
    if deciding.unknown_a or deciding.unknown_b:
        yield dim(
            f"  unknown in {deciding.unknown_a:,} and {deciding.unknown_b:,} traces; the interval allows for that"
        )
    yield line()
    yield _advice(found)


def _advice(found: Rollout) -> Line:
    name, figure = found.candidate.variant, words.spaced(found.decided_by)
    least, most = (
        f"{abs(bound) * 100:.1f} points" for bound in harm(found.decided_by, found.metrics[found.decided_by])
    )
    if found.decision == "roll_back":
        return line(text(f"Roll back {name}", "bold red"), f": its {figure} rate is at least {least} worse.")
    if found.decision == "promote":
        how = (
            f"at least {most} better"
            if harm(found.metric, found.metrics[found.metric])[1] < 0
            else f"at most {most} worse"
        )
        return line(text(f"Promote {name}", "bold green"), f": its {figure} rate is {how}.")
    hint = "" if found.margin else " To promote a version that is only as good, give --margin."
    return line(text(f"Hold {name}", "bold yellow"), f": its {figure} rate may still be up to {most} worse.{hint}")
