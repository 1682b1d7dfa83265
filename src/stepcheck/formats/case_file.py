"""Adding cases to a suite file that a person also edits."""

import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock

from stepcheck.formats import tables
from stepcheck.formats.case_splicing import Cases, Splice, in_json, in_json_lines, in_yaml
from stepcheck.formats.case_text import as_yaml, in_shorthand
from stepcheck.formats.json_records import Record, parse_written, read_records
from stepcheck.formats.suites import build_suite
from stepcheck.formats.yaml_values import read_yaml
from stepcheck.model.case import Case
from stepcheck.model.errors import InputError
from stepcheck.model.fields import listed, names_match
from stepcheck.model.suite import Suite

_YAML = (".yaml", ".yml")
_JSON_LINES = (".jsonl", ".ndjson")


def append_cases(
    path: Path,
    cases: Sequence[Case],
    notes: Mapping[str, str] = {},
    *,
    settings: Mapping[str, Any] = {},
    inherited: Sequence[str] = (),
) -> list[str]:
    """Add the cases whose ids the suite doesn't have yet, and return those ids.

    `notes`, by case id, become comments in YAML. `settings` (agent, tools, …) head a file that is new.
    The file's `defaults` apply to the fields that a case leaves unset; one set to nothing stays so.
    `inherited` names the defaults of another suite that lists this file.
    """
    held_in(path)  # refuse before making a folder or a lock
    if not cases:
        return []
    target = path.resolve()  # a link stays a link
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with (
            FileLock(target.with_name(f".{target.name}.lock")),
            TemporaryDirectory(prefix=".stepcheck-", dir=target.parent) as folder,
        ):
            draft = Path(folder, path.name)
            if added := _write_draft(path, draft, cases, notes, settings, inherited):
                if target.exists():
                    target.open("ab").close()  # replacing a file would get round its being read-only
                    shutil.copymode(target, draft)
                draft.replace(target)
            return added
    except OSError as error:
        raise InputError(f"{path}: can't add cases: {(error.strerror or str(error)).lower()}") from None


def held_in(path: Path) -> Suite:
    """What a file that is to take cases holds now. Call it before costly work, to refuse a bad file early."""
    if path.suffix.lower() not in (*_YAML, ".json", *_JSON_LINES):
        raise InputError(
            f'{path}: cases can be added to a .yaml, .json or .jsonl file. A suite can list it under "cases".'
        )
    return _suite(_records(path), path)


def is_part_of(suite: Suite, path: Path) -> bool:
    """Whether the suite would run the cases in this file, which need not exist yet."""
    if suite.path is None:
        return False
    if path.resolve() == suite.path.resolve():
        return True
    if suite.path.suffix.lower() in tables.SUFFIXES:
        return False
    entries = [
        entry
        for _, value in _records(suite.path)
        for entry in listed(value.get("cases") if isinstance(value, dict) else value)
        if isinstance(entry, str)
    ]
    return any(_matches(path.resolve().parts, (suite.folder / entry).resolve().parts) for entry in entries)


def _matches(parts: Sequence[str], glob: Sequence[str]) -> bool:
    if not parts or not glob:
        return not parts and not glob
    if glob[0] == "**":
        return any(_matches(parts[skipped:], glob[1:]) for skipped in range(len(parts) + 1))
    return names_match(glob[0], parts[0]) and _matches(parts[1:], glob[1:])


def _records(path: Path) -> list[Record]:
    if not path.exists():
        return []
    return read_yaml(path) if path.suffix.lower() in _YAML else list(read_records(path, parse_written))


def _suite(records: list[Record], path: Path) -> Suite:
    return build_suite(records, str(path), path.parent, needs_cases=False)


def _write_draft(
    path: Path,
    draft: Path,
    cases: Sequence[Case],
    notes: Mapping[str, str],
    settings: Mapping[str, Any],
    inherited: Sequence[str],
) -> list[str]:
    draft.write_bytes(path.read_bytes() if path.exists() else _heading(path, settings).encode())
    records = _records(draft)
    before = _suite(records, path)
    known = {case.case_id for case in before.cases}
    new: dict[str, Case] = {}
    for case in cases:
        if case.case_id not in known:
            new.setdefault(case.case_id, case)
    if not new:
        return []
    try:
        written = [in_shorthand(case, [*before.defaults, *inherited]) for case in new.values()]
        draft.write_bytes(_extended(draft, records, written, notes))
        # What the file should now mean, worked out without its text.
        wanted = [{key: None for key, value in short.items() if value is None} for short in written]
        wanted = [off | case.as_written() for off, case in zip(wanted, new.values(), strict=True)]
        intact = _meaning(_suite(_records(draft), path)) == _meaning(
            _suite([*records, Record(str(path), wanted)], path)
        )
    except ValueError as error:
        cause = str(error).replace(str(draft), "the result").splitlines()[0]
        raise InputError(f"{path}: left as it was, since the cases can't be added: {cause}") from None
    if not intact:
        raise InputError(f"{path}: left as it was, since it would not read back the same. Save to a new file.")
    return list(new)


def _heading(path: Path, settings: Mapping[str, Any]) -> str:
    if not settings:
        return ""
    if path.suffix.lower() in _YAML:
        return as_yaml(dict(settings))
    return json.dumps(settings, ensure_ascii=False, indent=None if path.suffix.lower() in _JSON_LINES else 2) + "\n"


def _meaning(suite: Suite) -> tuple[dict[str, Any], list[str]]:
    return suite.model_dump(exclude={"cases"}), [case.digest() for case in suite.cases]


def _extended(file: Path, records: list[Record], cases: Cases, notes: Mapping[str, str]) -> bytes:
    raw = file.read_bytes()
    encoding = json.detect_encoding(raw)
    text = raw.decode(encoding)
    start, end, added = _splice(file, text, records, cases, notes)
    if text.count("\r\n") * 2 > text.count("\n"):
        added = added.replace("\r\n", "\n").replace("\n", "\r\n")
    return (text[:start] + added + text[end:]).encode(encoding)


def _splice(file: Path, text: str, records: list[Record], cases: Cases, notes: Mapping[str, str]) -> Splice:
    first = records[0].value if records else None
    has_settings = isinstance(first, dict) and not {"case_id", "input", "user_query"} & first.keys()
    if file.suffix.lower() in _YAML:
        return in_yaml(text, cases, notes, has_settings=has_settings)
    if len(records) > 1 or (file.suffix.lower() in _JSON_LINES and "\n" not in text.strip()):
        return in_json_lines(text, cases)
    return in_json(text, cases, has_settings=has_settings)
