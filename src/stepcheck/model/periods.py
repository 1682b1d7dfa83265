"""The start of a period, as a user writes it."""

import re
from datetime import UTC, datetime, timedelta

from stepcheck.model.errors import InputError

_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def start_of(period: str | None) -> datetime | None:
    """`30m`, `12h`, `7d`, `2w`, or an ISO date or time, which is UTC unless it says otherwise."""
    if not period:
        return None
    try:
        if found := re.fullmatch(r"(\d+(?:\.\d+)?)\s*([mhdw])", period.strip().lower()):
            return datetime.now(UTC) - timedelta(**{_UNITS[found[2]]: float(found[1])})
        moment = datetime.fromisoformat(period.strip())
    except (ValueError, OverflowError):
        raise InputError(f'--since "{period}" should read like 30m, 12h, 7d, 2w or 2026-12-01') from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
