"""Logs that are one JSON document with a shape of their own."""

from typing import Any

from stepcheck.formats.messages import atif, inspect_log


def is_document(value: dict[str, Any]) -> bool:
    return atif.recognises(value) or inspect_log.recognises(value)


def traces_in(value: dict[str, Any]) -> list[dict[str, Any]] | None:
    """The traces of an Inspect log or an ATIF trajectory; None for anything else. ValueError for a broken one."""
    if atif.recognises(value):
        return atif.traces(value)
    return inspect_log.traces(value) if inspect_log.recognises(value) else None
