"""Options that several commands share."""

from typing import Annotated, Any

from typer import Argument, Context, Option

SuiteFile = Annotated[str, Argument(metavar="SUITE", help="A YAML, JSON or JSON Lines file.", show_default=False)]
RunName = Annotated[str, Argument(metavar="RUN", help="An id, the start of one, latest, or an exported run.")]
StoreFile = Annotated[
    str | None,
    Option("--store", metavar="FILE", help="Where results are kept. Default: STEPCHECK_STORE, or .stepcheck/store.db."),
]
AsJson = Annotated[bool, Option("--json", help="Print one JSON document; all else goes to stderr.")]
Gates = Annotated[
    list[str] | None, Option("--gate", metavar="GATE", help='Such as "success >= 0.9". Gates decide the exit status.')
]
Strict = Annotated[bool, Option("--strict", help="A trial with anything unchecked is undecided.")]


def typed(context: Context, *left_out: str) -> Any:
    """The options that the user gave. The workflow has the defaults, and a resumed run its own."""
    sources = {name: context.get_parameter_source(name) for name in context.params if name not in left_out}
    return {name: context.params[name] for name, source in sources.items() if source and source.name != "DEFAULT"}
