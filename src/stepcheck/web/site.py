"""What one server works on."""

from dataclasses import dataclass
from pathlib import Path

from stepcheck.store.database import Location


@dataclass(frozen=True)
class Site:
    store: Location = None
    suite: str | None = None
    """From `--suite`: its tool traits, checks, defaults and judge grade what arrives."""
    cases: Path | None = None
    """From `--cases`: the file that the promote button appends to."""
