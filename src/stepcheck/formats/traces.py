"""Traces from files, whose form is told by their content."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from stepcheck.formats.chat import is_message, read_messages
from stepcheck.formats.json_records import Record, parse_recorded, read_records
from stepcheck.formats.step_log import StepLog, is_logged_step
from stepcheck.formats.validation import validated
from stepcheck.model.errors import InputError
from stepcheck.model.trace import Trace
from stepcheck.model.values import show, snapshot

_UNREAD = {
    **dict.fromkeys((".gz", ".zip", ".zst"), "compressed files are not read. Unpack it first."),
    **dict.fromkeys((".csv", ".tsv", ".xlsx", ".yaml", ".yml"), "traces are read from JSON or JSON Lines"),
}


def read_traces(paths: Iterable[Path]) -> Iterator[Trace]:
    """Streams the traces. Those of a flat log come last, as their steps may be spread over all the files."""
    log = StepLog()
    for path in paths:
        if path.suffix.lower() in _UNREAD:
            raise InputError(f"{path}: {_UNREAD[path.suffix.lower()]}")
        found = False
        for place, value in _items(path):
            found = True
            if trace := _trace(place, value, log):
                yield trace
        if not found:
            raise InputError(f"{path}: the file holds no traces")
    yield from (record.value for record in log.traces())


def traces_from(values: Iterable[Any]) -> Iterator[Trace]:
    """The same for Python values. A Trace is taken as it is."""
    log = StepLog()
    for number, value in enumerate(values, 1):
        if trace := value if isinstance(value, Trace) else _trace(f"trace {number}", snapshot(value), log):
            yield trace
    yield from (record.value for record in log.traces())


def _items(path: Path) -> Iterator[Record]:
    loose: list[Any] = []  # a conversation saved as one message a line
    for place, value in read_records(path, parse_recorded):
        if is_message(value) and not is_logged_step(value):
            loose.append(value)
        elif isinstance(value, list) and value and is_message(value[0]) and not is_logged_step(value[0]):
            yield Record(place, {"messages": value})
        elif isinstance(value, list):
            yield from (Record(f"{place}, item {number}", item) for number, item in enumerate(value, 1))
        else:
            yield Record(place, value)
    if loose:
        yield Record(str(path), {"messages": loose})


def _trace(place: str, value: Any, log: StepLog) -> Trace | None:
    if not isinstance(value, dict):
        raise InputError(f"{place}: expected a trace, found {show(value)}")
    if "steps" in value:
        return validated(Trace, value, place)
    if "messages" in value:
        try:
            conversation = read_messages(value["messages"])
        except ValueError as error:
            raise InputError(f"{place}: {error}") from None
        # In a logged request, "tools" is what the model was offered.
        given = {k: v for k, v in value.items() if v is not None and k not in ("messages", "tools")}
        return validated(Trace, conversation | given, place)
    if is_logged_step(value):
        log.add(place, value)
        return None
    if value.keys() == {"trial", "trace"}:  # an exported run
        return validated(Trace, value["trace"], place)
    if value.keys() == {"version", "run"}:
        return None
    keys = ", ".join(list(value)[:8]) or "none"
    raise InputError(
        f'{place}: not a trace. It needs "steps", "messages", or "trace_id" and "step_index"; its keys: {keys}'
    )


def with_ids(traces: Iterable[Trace]) -> Iterator[Trace]:
    """Gives a trace without an id one made from its content, so that the same file gives the same ids again."""
    seen: Counter[str] = Counter()
    for trace in traces:
        if trace.trace_id is None:
            digest = hashlib.sha256(trace.model_dump_json(exclude_none=True).encode()).hexdigest()[:16]
            seen[digest] += 1
            trace = trace.model_copy(update={"trace_id": digest if seen[digest] == 1 else f"{digest}-{seen[digest]}"})
        yield trace
