"""What the exports of tracing services have in common."""

from datetime import UTC, datetime, timedelta
from typing import Any

from stepcheck.formats.spans.payloads import object_in
from stepcheck.model.values import is_number, show

_EPOCH = datetime.fromtimestamp(0, UTC)


def nanoseconds(moment: Any, name: str) -> int | None:
    """From an ISO time, which is UTC if it has no zone, or from milliseconds since 1970."""
    if moment is None:
        return None
    try:
        found = _EPOCH + timedelta(milliseconds=moment) if is_number(moment) else datetime.fromisoformat(moment)
        found = found.astimezone(UTC) if found.tzinfo else found.replace(tzinfo=UTC)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"{name}: expected a date and time, found {show(moment)}") from None
    return (found - _EPOCH) // timedelta(microseconds=1) * 1000


def labels_in(metadata: Any) -> dict[str, Any]:
    return {key: value for key, value in object_in(metadata).items() if key.startswith("stepcheck.")}
