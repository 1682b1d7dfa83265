"""While a shadow run lasts, no tool in this process runs unless it is declared a read."""

from collections.abc import Mapping
from typing import Any, ClassVar

from stepcheck.model.traits import Toolbox, Traits


class HeldBack(RuntimeError):
    """A call came from outside any trial, where there is nothing to answer it with."""


class DryRun:
    """It belongs to the process, not to a context, so a thread can't slip out of it."""

    active: ClassVar["DryRun | None"] = None

    def __init__(self, in_suite: Mapping[str, Traits]) -> None:
        self._toolbox = Toolbox(in_suite)
        self.samples: dict[str, Any] = {}
        """A result that each tool gave in production."""

    def allows(self, name: str, own: Traits | None) -> bool:
        return self._toolbox.traits(name, own).writes is False

    def made_up(self, name: str, args: Mapping[str, Any]) -> Any:
        """In the shape that the agent is used to, and echoing this call's arguments where that shape has them."""
        sample = self.samples.get(name, {"ok": True, **args})
        return {key: args.get(key, value) for key, value in sample.items()} if isinstance(sample, dict) else sample


def guard_outside_a_trial(name: str, own: Traits) -> None:
    if DryRun.active and not DryRun.active.allows(name, own):
        raise HeldBack(f"{name} was not run: a shadow run executes only tools that are declared with writes=False")
