"""What `promote` made, whether it catches the mistake, and what is left to do."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from stepcheck.model.errors import counted
from stepcheck.reports import words
from stepcheck.reports.again import command
from stepcheck.reports.terminal.layout import Cell, Line, dim, line, table, text
from stepcheck.workflows.promote import Promoted


def promotions(promoted: Sequence[Promoted], file: Path, *, names_an_agent: bool) -> Iterator[Line]:
    for one in promoted:
        yield from _promotion(one, file)
        yield line()
    if added := sum(one.added for one in promoted):
        yield line(f"Added {counted(added, 'case')} to {file}. It holds production data: read it before you commit it.")
        yield line("Mocks answer for tools under @stepcheck.tool, stepcheck.wrap or mcp-proxy. Any other really runs.")
    agent = [] if names_an_agent else ["--agent", "MODULE:FUNCTION"]
    yield line(dim("run it: "), command(["run", file, *agent], None))


def _promotion(one: Promoted, file: Path) -> Iterator[Line]:
    others = f" and {one.traces - 1:,} more like it" if one.traces > 1 else ""
    about = line(text(one.case.case_id, "bold"), f", from trace {one.case.source_trace}{others}")
    if not one.added:
        yield line(text("KEPT", "bold"), " ", about, f": {file} has a case for it already")
        return
    yield line(text("ADDED", "bold green") if one.fails_on_source else text("DRAFT", "bold yellow"), " ", about)
    verdict = f"fails, as it should: {words.one_line(one.reason, 160)}" if one.reason else "does not fail this case"
    rows: list[list[Cell]] = [[dim("the trace"), verdict]]
    rows += [[dim("fault"), f"{fault.kind} on {fault.tool}"] for fault in one.case.faults]
    yield from table(rows + [[dim("to do"), words.one_line(item, 300)] for item in one.to_fill_in])
