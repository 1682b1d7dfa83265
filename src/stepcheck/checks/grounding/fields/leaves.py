"""The fields of a structured source."""

from collections.abc import Iterator
from typing import Any

Path = tuple[str, ...]


def containers(value: Any) -> Iterator[tuple[Path, dict[Any, Any] | list[Any]]]:
    """Every object and list in a value, with the keys that lead to it. Places in lists are left out of the path."""
    stack: list[tuple[Path, Any]] = [((), value)]
    while stack:
        path, node = stack.pop()
        if isinstance(node, dict):
            yield path, node
            stack += [((*path, str(key)), inner) for key, inner in node.items() if isinstance(inner, dict | list)]
        elif isinstance(node, list):
            yield path, node
            stack += [(path, inner) for inner in node if isinstance(inner, dict | list)]
