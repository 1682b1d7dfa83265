"""Many traces by tool, by step and by cause, and how often people had to step in."""

from collections.abc import Callable, Iterator, Sequence

from stepcheck.model.errors import counted
from stepcheck.model.stats import Human, Stats, StepFigures
from stepcheck.reports import words
from stepcheck.reports.advice import ADVICE, behind
from stepcheck.reports.terminal.layout import STATUS_STYLE, Cell, Line, dim, line, table, text

_MOST_ROWS = 25
_MOST_FINDINGS = 5
_NAME_SHOWN = 40
_SCOPES = {"production": "Production", "all": "Every stored trace, as none is from production"}
_COLUMNS: dict[str, tuple[str, Callable[[float], str]]] = {
    "calls": ("calls", "{:,}".format),
    "errors": ("errors", "{:,}".format),
    "error_rate": ("error rate", words.percent),
    "p50_ms": ("p50", words.duration),
    "p95_ms": ("p95", words.duration),
    "tokens": ("tokens", "{:,}".format),
    "cost": ("cost", words.amount),
}


def stats_report(stats: Stats) -> Iterator[Line]:
    since = f" since {stats.since.isoformat(' ', 'minutes').replace('+00:00', ' UTC')}" if stats.since else ""
    title = text(_SCOPES.get(stats.scope, f"Run {stats.run_id}"), "bold")
    status = [line(", ", text(f"{n:,} {name}", STATUS_STYLE[name])) for name, n in stats.status.items() if n]
    yield line(title, f": {counted(stats.traces, 'trace')}{since}", *status)
    if not stats.traces:
        return
    tools = [([name], figures) for name, figures in stats.tools.items()]
    steps = [([group.kind, group.agent, group.model], group) for group in stats.steps]
    for heading, lines, otherwise in (
        ("By tool", _figures(["tool"], tools), "no tool was called"),
        ("By step", _figures(["kind", "agent", "model"], steps), "no steps were recorded"),
        ("Failure causes", _causes(stats), "nothing failed"),
        ("Human intervention", _human(stats.human, stats.traces), "no trace has an approval step"),
    ):
        yield from (line(), text(heading, "bold"), *(list(lines) or [dim(f"  {otherwise}")]))


def _figures(heads: list[str], rows: Sequence[tuple[Sequence[str | None], StepFigures]]) -> Iterator[Line]:
    """A column that no row fills is left out."""
    shown = rows[:_MOST_ROWS]
    if not shown:
        return
    named = [at for at in range(len(heads)) if any(names[at] for names, _ in shown)]
    known = [field for field in _COLUMNS if any(getattr(figures, field) is not None for _, figures in shown)]
    cells: list[list[Cell]] = [[*(dim(heads[at]) for at in named), *(dim(_COLUMNS[field][0]) for field in known)]]
    for names, figures in shown:
        labels = [words.one_line(names[at] or "-", _NAME_SHOWN) for at in named]
        cells.append([*labels, *(_cell(figures, field) for field in known)])
    yield from table(cells, "<" * len(named) + ">" * len(known))
    if len(rows) > len(shown):
        yield dim(f"  and {len(rows) - len(shown):,} more, which --json lists")


def _cell(figures: StepFigures, field: str) -> Cell:
    value = getattr(figures, field)
    if value is None:
        return dim("-")
    return text(_COLUMNS[field][1](value), "red" if value and field.startswith("error") else "")


def _causes(stats: Stats) -> Iterator[Line]:
    """The advice on a finding is given once, under the first cause that has it."""
    total = sum(stats.causes.values())
    advised: set[str] = set()
    for cause, count in stats.causes.items():
        share = f"  {counted(count, 'trace')}, {words.percent(count / total)} of failures"
        yield line("  ", text(words.spaced(cause), "red"), share)
        yield line("    ", ADVICE[cause].en)
        rows: list[list[Cell]] = []
        for rank, (code, traces, advice) in enumerate(behind(stats, cause)):
            if advice and code not in advised:
                rows.append([code, f"{traces:,}", dim(advice.en)])
                advised.add(code)
            elif rank < _MOST_FINDINGS:
                rows.append([code, f"{traces:,}"])
        yield from table(rows, "<><", indent=4)


def _human(human: Human, traces: int) -> Iterator[Line]:
    if not human.traces:
        return
    pending = f", and {human.pending:,} pending" if human.pending else ""
    decided = f"{human.approved:,} approved of {human.approved + human.rejected:,} decided{pending}"
    rows: list[list[Cell]] = [
        ["trigger rate", words.percent(human.trigger_rate), dim(f"{human.traces:,} of {counted(traces, 'trace')}")],
        ["acceptance rate", words.percent(human.acceptance_rate), dim(decided)],
        ["mean wait", "-" if human.mean_wait_ms is None else words.duration(human.mean_wait_ms)],
    ]
    yield from table(rows, "<><")
    if human.warning:
        yield line("  ", text(ADVICE[human.warning].en, "yellow"))
