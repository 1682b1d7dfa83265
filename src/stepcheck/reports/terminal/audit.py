"""An audit as terminal text: the misses with their cures, coverage, warnings, and the share caught."""

from collections.abc import Iterator

from stepcheck.model.audit import Audit, Planted, Tally
from stepcheck.model.errors import counted
from stepcheck.reports.again import command
from stepcheck.reports.terminal.layout import Line, dim, line, table, text
from stepcheck.reports.words import percent, spaced

MISSES_SHOWN = 20


def audit_lines(audit: Audit, store: str | None, min_caught: float | None, *, show_all: bool) -> Iterator[Line]:
    yield from _misses(audit.missed if show_all else audit.missed[:MISSES_SHOWN])
    if not show_all and (hidden := audit.missed[MISSES_SHOWN:]):
        yield from (line(f"… and {len(hidden):,} more. --all shows every miss."), line())
    yield line(text(f"Audit of {audit.suite}", "bold"), f": {counted(audit.cases, 'case')}, {audit.hard_cases:,} hard")
    if audit.mutants:
        yield from _coverage("failure mode", {spaced(name): tally for name, tally in audit.by_mutation.items()})
    yield from _coverage("source", audit.by_source)
    yield line()
    yield from (line(text("warning", "yellow"), f"  {warning}") for warning in audit.warnings)
    yield from conclusion(audit, store, min_caught)


def _misses(missed: list[Planted]) -> Iterator[Line]:
    for miss in missed:
        yield line(text("MISSED", "red"), f" {miss.case_id}, {spaced(miss.mutation)}: {miss.what}")
        for field in miss.add.split("\n") if miss.add else ():
            yield line(dim("  add  "), field)
        if not miss.add:
            yield dim("  No line was found that catches it. A check of your own or a judge may.")
    if missed:
        yield dim("A line takes the place of the case's own line for that field, and keeps what it said.")
        yield line()


def _coverage(heading: str, tallies: dict[str, Tally]) -> Iterator[Line]:
    rows = [
        [name, f"{t.cases:,}", f"{t.mutants:,}", f"{t.caught:,}", percent(t.caught / t.mutants) if t.mutants else "-"]
        for name, t in tallies.items()
    ]
    yield line()
    yield from table([[dim(word) for word in (heading, "cases", "mutants", "caught", "share")], *rows], "<>>>>")


def conclusion(audit: Audit, store: str | None, min_caught: float | None) -> Iterator[Line]:
    if audit.left_to_state:
        left = counted(len(audit.left_to_state), "mutant")
        yield line(f"Not counted: {left} that only expect_state could catch, on a state that can't be worked out.")
    if audit.rate is None:
        yield text("No mistakes were planted, so the share caught is unknown.", "bold")
    else:
        yield text(f"Caught {audit.caught:,} of {counted(audit.mutants, 'mutant')} ({percent(audit.rate)}).", "bold")
    if audit.cases_without_trace:
        run, grade = command(["run", audit.suite], store), command(["grade", audit.suite, "FILE"], store)
        yield line(f"To get passing traces: {run}, or {grade}")
    if audit.exit_status(min_caught) == 1:
        yield text(f"That is under --min-caught {min_caught:g}.", "red")
