"""What `generate` made and dropped, and what to do next."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from stepcheck.model.errors import counted
from stepcheck.reports.again import command
from stepcheck.reports.terminal.layout import Line, dim, line, table, text
from stepcheck.workflows.generate import Generated

_NAMES_SHOWN = 3


def generation(result: Generated, store: str | None) -> Iterator[Line]:
    cases = result.batch.cases
    made = counted(len(cases), "case") if cases else "no new cases"
    short = f" ({result.wanted:,} asked for)" if result.wanted and len(cases) < result.wanted else ""
    yield line(f"Added {made} to {result.file}{short}." if result.file and cases else f"Made {made}{short}.")
    yield from table([(str(count), kind) for kind, count in Counter(c.tags[-1] for c in cases).items()], ">")
    yield from _dropped(result)
    yield from (text(warning, "yellow") for warning in result.warnings)
    if result.failure:
        yield text(result.failure, "red")
    if cases:
        yield line()
        yield line("Review them before you rely on them: fix or delete any case whose expectation is wrong for you.")
    if result.run_with:
        yield line(f"Then: {command(result.run_with, store)}")
    elif cases and not result.file:
        yield line("To save them as a suite that you can run, add -o FILE.")


def _dropped(result: Generated) -> Iterator[Line]:
    by_reason = defaultdict(list)
    for name, reason in result.batch.dropped:
        by_reason[reason].append(name)
    if by_reason:
        yield line(f"Dropped {len(result.batch.dropped):,}:")
    for reason, names in by_reason.items():
        more = f" and {len(names) - _NAMES_SHOWN:,} more" if names[_NAMES_SHOWN:] else ""
        yield line(f"  {reason}  ", dim(f"({', '.join(names[:_NAMES_SHOWN])}{more})"))
