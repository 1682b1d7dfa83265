"""Where new cases go in the text of a suite. The text around them is never written again, so it can't be harmed."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from textwrap import indent
from typing import Any, NamedTuple

import yaml

from stepcheck.formats.case_text import yaml_items

Cases = list[dict[str, Any]]


class Splice(NamedTuple):
    """`text` takes the place of the characters from `start` to `end`."""

    start: int
    end: int
    text: str


@dataclass
class _Span:
    """A YAML value's place. PyYAML's own nodes put an alias at its anchor, and end a block after its comments."""

    event: Any
    end: int
    children: list["_Span"] = field(default_factory=list)

    @property
    def start(self) -> int:
        return int(self.event.start_mark.index)

    @property
    def flow(self) -> bool:
        return bool(getattr(self.event, "flow_style", False))


def _spans(events: Iterator[Any]) -> tuple[list[_Span], int]:
    """The values up to the end of the open collection, and where that end is."""
    spans: list[_Span] = []
    for event in events:
        if isinstance(event, yaml.CollectionEndEvent):
            return spans, event.end_mark.index  # type: ignore[union-attr]
        if isinstance(event, yaml.CollectionStartEvent):
            children, end = _spans(events)
            spans.append(_Span(event, end if event.flow_style else children[-1].end, children))
        elif isinstance(event, yaml.NodeEvent):
            spans.append(_Span(event, event.end_mark.index))  # type: ignore[union-attr]
    return spans, 0


def in_yaml(text: str, cases: Cases, notes: Mapping[str, str], *, has_settings: bool) -> Splice:
    documents, _ = _spans(yaml.parse(text, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader)))
    if not documents:
        return _lines_at(text, len(text), yaml_items(cases, notes, 0))
    root = documents[-1]
    if isinstance(root.event, yaml.SequenceStartEvent):
        return _in_list(text, root, cases, notes, 0)
    if len(documents) > 1 or not has_settings:  # single cases, each a document of its own
        return _lines_at(text, len(text), "---\n" + yaml_items(cases, notes, 0))
    entries = zip(root.children[::2], root.children[1::2], strict=True)
    held = next((value for key, value in entries if key.event.value == "cases"), None)
    margin = root.children[0].event.start_mark.column if root.children else 0
    if held and isinstance(held.event, yaml.SequenceStartEvent) and (held.children or not root.flow):
        return _in_list(text, held, cases, notes, margin + 2)
    if held and (kept := text[held.start : held.end]) not in ("", "null", "[]"):  # one path, or one case
        return Splice(held.start, held.end, f"[{kept},\n{yaml_items(cases, notes, margin + 2, flow=True)}]")
    if root.flow:
        items = f"[\n{yaml_items(cases, notes, 2, flow=True)}]"
        if held:
            return Splice(held.start, held.end, f" {items}")
        return (
            Splice(root.children[-1].end, root.children[-1].end, f", cases: {items}")
            if root.children
            else (Splice(root.end - 1, root.end - 1, f"cases: {items}"))
        )
    if held:
        return _in_place_of(text, held, yaml_items(cases, notes, margin + 2))
    items = f"{' ' * margin}cases:\n{yaml_items(cases, notes, margin + 2)}"
    return _lines_at(text, _below(text, root.end, margin), items)


def _in_list(text: str, held: _Span, cases: Cases, notes: Mapping[str, str], margin: int) -> Splice:
    if not held.children:
        if "#" in text[held.start : held.end]:
            return Splice(held.end - 1, held.end - 1, f"\n{yaml_items(cases, notes, margin, flow=True)}")
        return _in_place_of(text, held, yaml_items(cases, notes, margin))
    end = held.children[-1].end
    if held.flow:
        return Splice(end, end, f",\n{yaml_items(cases, notes, max(margin, 2), flow=True)}")
    dash = re.compile(r"^( *)-(?=\s)", re.MULTILINE).search(text, text.rfind("\n", 0, held.start) + 1)
    margin = len(dash[1]) if dash else margin
    at = _below(text, end, margin)
    gap = "" if text[:at].endswith(("\n\n", "\n\r\n")) or "|+" in text or ">+" in text else "\n"
    return _lines_at(text, at, gap + yaml_items(cases, notes, margin))


def _in_place_of(text: str, empty: _Span, items: str) -> Splice:
    """A block list for an empty value, below any comment on the same line."""
    start = len(text[: empty.start].rstrip(" "))
    end = _below(text, empty.end, len(text))
    rest = text[empty.end : end].rstrip()
    starts_the_line = not rest and text[start - 1 : start] in ("", "\n")
    return Splice(start, end, items if starts_the_line else f"{rest}\n{items}")


def _below(text: str, index: int, margin: int) -> int:
    """The start of the next line, past the comments that are indented under what ends here."""
    rest_of_line = "" if text[index - 1] == "\n" else r".*\n?"
    found = re.compile(rf"{rest_of_line}(?: {{{margin + 1},}}#.*\n?)*").match(text, index)
    return found.end() if found else index


def _lines_at(text: str, index: int, lines: str) -> Splice:
    return Splice(index, index, lines if text[index - 1 : index] in ("", "\n") else f"\n{lines}")


def in_json_lines(text: str, cases: Cases) -> Splice:
    return _lines_at(text, len(text), "".join(json.dumps(case, ensure_ascii=False) + "\n" for case in cases))


def in_json(text: str, cases: Cases, *, has_settings: bool) -> Splice:
    start, end = len(text) - len(text.lstrip()), len(text.rstrip())
    found = re.search(r"\n([ \t]+)\S", text)
    step = found[1] if found else "  "

    def items(depth: int) -> str:
        dumped = ",\n".join(json.dumps(case, ensure_ascii=False, indent=step) for case in cases)
        return "\n" + "\n".join(step * depth + line for line in dumped.split("\n"))

    depth = 1
    if has_settings:
        depth = 2
        if not (place := _json_cases(text, start)):
            at = len(text[: end - 1].rstrip())
            return Splice(at, end - 1, f'{"," * (at > start + 1)}\n{step}"cases": [{items(2)}\n{step}]\n')
        start, end = place
    held, closing = text[start:end], indent("]", step * (depth - 1))
    if not held or not json.loads(held):
        return Splice(start, end, f"[{items(depth)}\n{closing}" + ("" if held else "\n"))
    if not held.startswith("["):  # one path, or one case
        return Splice(start, end, f"[{held},{items(depth)}\n{closing}")
    at = len(text[: end - 1].rstrip())
    return Splice(at, at, f",{items(depth)}")


def _json_cases(text: str, start: int) -> tuple[int, int] | None:
    """Where the value of the outermost "cases" key starts and ends."""
    key_pattern = re.compile(r'\s*[{,]\s*("(?:[^"\\]|\\.)*")\s*:\s*')
    while key := key_pattern.match(text, start):
        _, start = json.JSONDecoder().raw_decode(text, key.end())
        if json.loads(key[1]) == "cases":
            return key.end(), start
    return None
