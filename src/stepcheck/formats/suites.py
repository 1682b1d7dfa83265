"""Suites from YAML, JSON, JSON Lines, CSV and xlsx files, or from Python values."""

from collections.abc import Iterable, Iterator
from glob import glob
from pathlib import Path
from typing import Any

from stepcheck.formats import tables
from stepcheck.formats.json_records import Record, parse_written, read_records
from stepcheck.formats.validation import validated
from stepcheck.model.case import Case
from stepcheck.model.errors import InputError, did_you_mean
from stepcheck.model.finding import LAYER_OF
from stepcheck.model.suite import Suite
from stepcheck.model.values import show

_CASE_KEYS = {"case_id", "input", "user_query"}


def read_suite(path: Path, *, needs_cases: bool = True) -> Suite:
    suite = build_suite(_read(path, {}), str(path), path.parent, needs_cases=needs_cases)
    suite._path = path
    return suite


def build_suite(records: list[Record], name: str, folder: Path, *, needs_cases: bool = True) -> Suite:
    """A suite from an object with `cases`, a list of cases, or one case."""
    settings, entries = _split(records)
    suite = validated(Suite, settings, name)
    defaults = _checked_defaults(suite, name)
    places: dict[str, str] = {}
    for place, written in _case_records(entries, folder, Path(name), defaults):
        case = _case(written, defaults, place)
        if case.case_id in places:
            raise InputError(f'{place}: the case id "{case.case_id}" is repeated; it is also at {places[case.case_id]}')
        places[case.case_id] = place
        _check_severities(case, suite, name)
        suite.cases.append(case)
    if needs_cases and not suite.cases:
        raise InputError(f"{name}: the suite has no cases")
    return suite


def _read(path: Path, defaults: dict[str, Any]) -> list[Record]:
    suffix = path.suffix.lower()
    if suffix in (".json", ".jsonl", ".ndjson"):
        return list(read_records(path, parse_written))
    if suffix in tables.SUFFIXES:
        from stepcheck.formats.case_table import read_case_table

        return read_case_table(path, defaults)
    if suffix in (".yaml", ".yml") or not path.is_file():
        from stepcheck.formats.yaml_values import read_yaml

        return read_yaml(path)
    raise InputError(f"{path}: a suite is a .yaml, .json, .jsonl, .csv or .xlsx file")


def _split(records: list[Record]) -> tuple[dict[str, Any], list[Record]]:
    """The suite's own settings, and its entries: cases, or paths of files that hold them."""
    settings: dict[str, Any] = {}
    entries: list[Record] = []
    for index, (place, value) in enumerate(records):
        if isinstance(value, dict) and index == 0 and ("cases" in value or not _CASE_KEYS & value.keys()):
            settings = {key: item for key, item in value.items() if key != "cases" and item is not None}
            value = value.get("cases") or []
        elif not isinstance(value, dict | list | Case):
            raise InputError(f"{place}: expected a suite, a case or a list of cases, found {show(value)}")
        if isinstance(value, list | tuple):
            entries += [Record(f"{place}, case {number}", item) for number, item in enumerate(value, 1)]
        else:
            entries.append(Record(place, value))
    return settings, entries


def _case_records(entries: Iterable[Record], folder: Path, itself: Path, defaults: dict[str, Any]) -> Iterator[Record]:
    for place, entry in entries:
        if not isinstance(entry, str):
            yield Record(place, entry)
            continue
        names = [entry] if (folder / entry).is_file() else sorted(glob(entry, root_dir=folder, recursive=True))  # noqa: PTH207
        paths = [folder / name for name in names if (folder / name).resolve() != itself.resolve()]
        paths = [path for path in paths if not path.name.startswith("~$")]  # Excel's lock on an open workbook
        if not paths:
            raise InputError(f"{place}: no file matches {show(entry)}")
        for path in paths:
            settings, held = _split(_read(path, defaults))
            if others := [key for key in settings if key != "version"]:
                raise InputError(f'{path}: a file listed under "cases" holds only cases, and this has "{others[0]}"')
            validated(Suite, settings, str(path))
            yield from held


def _checked_defaults(suite: Suite, name: str) -> dict[str, Any]:
    if "case_id" in suite.defaults:
        raise InputError(f'{name}, defaults: "case_id" can\'t have a default')
    validated(Case, {"case_id": "defaults"} | suite.defaults, f"{name}, defaults")
    return Case._respelled(suite.defaults)


def _case(written: Any, defaults: dict[str, Any], place: str) -> Case:
    if isinstance(written, Case):
        if not defaults:
            return written
        written = {field: getattr(written, field) for field in written.model_fields_set}
    if not isinstance(written, dict):
        raise InputError(f"{place}: expected a case, found {show(written)}")
    if "steps" in written or {"trace_id", "messages"} <= written.keys():
        raise InputError(f"{place}: this is a trace, not a case. The suite comes first: stepcheck grade SUITE FILE")
    if written.get("case_id") is not None:
        place = f"{place.split(', case ')[0]}, case {written['case_id']}"
    if "user_query" in written:
        defaults = {key: value for key, value in defaults.items() if key != "input"}
    # A key with an empty value leaves the field unset, and turns its default off.
    fields = {key: value for key, value in (defaults | written).items() if value is not None or key not in _FIELDS}
    return validated(Case, fields, place)


def _check_severities(case: Case, suite: Suite, name: str) -> None:
    for code in case.severity:
        if code not in LAYER_OF and not suite.checks:  # the user's own checks have codes of their own
            cause = f'severity: unknown finding code "{code}". {did_you_mean(code, LAYER_OF)}'
            raise InputError(f"{name}, case {case.case_id}: {cause}")


_FIELDS = frozenset(Case.model_fields)
