from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stepcheck.formats.case_file import append_cases
from stepcheck.formats.suites import read_suite
from stepcheck.model.case import Case
from stepcheck.model.errors import InputError

NEW = Case(
    case_id="new",
    input="订单 0042\n退款",
    expect_tools=["query", {"name": "refund", "args": {"id": "0042", "n": "1e3", "ok": "true"}}],
    order=["query < refund"],
    forbid=["refund > 1"],
)
LAYOUTS = {
    ".yaml": [
        "", "# only a comment", "[]", "[] # none\n", "{}", "---\n", "- case_id: a",
        "  - case_id: a\n    # why\n# end\n",
        "agent: a:b # mine\n", "agent: a:b\n...\n", "cases:\nagent: a:b\n", "cases:", "cases: # soon\n",
        "cases: null\n",
        "cases: []  # soon\nagent: a:b\n", "cases: [\n  # soon\n]\n", "cases: [{case_id: a}, ] # one\nagent: a:b\n",
        "cases:\n- case_id: a\n  input: 中文😀\n\n# the agent\nagent: a:b\n",
        "cases:\n    -   case_id: a\n        input:\n",
        "cases:\n  - case_id: a\n    input: |\n      # text\n\nagent: a:b\n", "- case_id: a\n  input: |+\n    x\n",
        "- {case_id: a, input: &x [1]}\n- case_id: b\n  input: *x\n", "{agent: 'a:b'}", "{cases: [], agent: 'a:b'}",
        "case_id: a\n", "case_id: a\n---\ncase_id: b\n", "cases: other.yml\n", "cases:\n  - other.yml\n",
        "\ufeff# 注释\r\ncases:\r\n  - case_id: a\r\nagent: a:b\r\n", "cases: [] # x\r\nagent: a:b\r\n",
    ],
    ".json": [
        "", "[]", "{}", '[{"case_id": "a"}]', '{"case_id": "a"}', '{\n\t"agent": "a:b"\n}\n', '{"cases": null}',
        '{"variants": {"cases": {}}, "cases": [{"case_id": "a]"}], "agent": "a:b"}',
    ],
    ".jsonl": ["", '{"case_id": "a"}', '{"agent": "a:b"}\r\n{"case_id": "a"}\r\n'],
}  # fmt: skip


@pytest.mark.parametrize(("suffix", "text"), [(suffix, text) for suffix, texts in LAYOUTS.items() for text in texts])
def test_a_case_is_added_to_any_layout_and_the_rest_is_kept(tmp_path, suffix, text):
    (tmp_path / "other.yml").write_text("case_id: other")
    path = tmp_path / f"suite{suffix}"
    path.write_bytes(text.encode())
    before = read_suite(path, needs_cases=False)
    assert append_cases(path, [NEW], {"new": "two\nlines"}) == ["new"]
    after, written = read_suite(path), path.read_bytes().decode()
    assert (after.agent, after.cases) == (before.agent, [*before.cases, NEW])
    characters = iter(written)
    assert all(c in characters for c in text.replace("[]", "").replace("null", "") if c != " ")
    assert "订单" in written
    assert ("# lines" in written) == (suffix == ".yaml")
    assert written.count("\r\n") == (written.count("\n") if "\r" in text else 0)


def test_a_new_file_is_written_in_shorthand(tmp_path):
    path = tmp_path / "more" / "hard.yaml"
    append_cases(path, [NEW], {"new": "Why"}, settings={"agent": "a:b"})
    text = path.read_text(encoding="utf-8")
    assert text.startswith("agent: a:b\ncases:\n  # Why\n  - case_id: new\n    input: |-\n      订单 0042\n")
    assert "forbid: [refund > 1]\n    order: [query < refund]\n" in text


def test_known_ids_are_skipped(tmp_path):
    path = tmp_path / "s.yaml"
    assert append_cases(path, [NEW, NEW]) == ["new"]
    assert append_cases(path, [NEW, Case(case_id="b")]) == ["b"]
    assert append_cases(path, [NEW]) == []


def test_defaults_fill_only_what_a_case_left_unset(tmp_path):
    path = tmp_path / "s.yaml"
    path.write_text("defaults: {forbid: [pay], category: shop}\n")
    append_cases(path, [Case(case_id="a", forbid=[])])
    assert read_suite(path).cases == [Case(case_id="a", category="shop")]


TEXTS = st.sampled_from(["0042", "1e3", "true", "null", "", "<<", "a\n\n", " a\nb", "a\x85b", "a\r\nb"]) | st.text()
VALUES = st.recursive(
    TEXTS | st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30).map(lambda x: round(x, 9)),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=120, derandomize=True, deadline=None)
@given(VALUES, TEXTS, st.sampled_from([("s.yaml", ""), ("s.yaml", "[{case_id: z}]"), ("s.json", ""), ("s.jsonl", "")]))
def test_every_value_reads_back_the_same(tmp_path_factory, value, note, file):
    path = tmp_path_factory.mktemp("cases") / file[0]
    path.write_text(file[1])
    cases = [Case(case_id=name, input=value) for name in "ab"]
    append_cases(path, cases, {"a": note})
    assert read_suite(path).cases[-2:] == cases


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("s.yaml", "cases: [", "not valid YAML"),
        ("s.yaml", "services: {}", "unknown key"),
        ("s.csv", "case_id\na\n", "can be added to a .yaml"),
        ("s.yaml", "- case_id: a\n  input: |\n    no line end", "would not read back the same"),
    ],
)
def test_a_file_that_cannot_take_cases_is_left_alone(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        append_cases(tmp_path / name, [NEW])
    assert (tmp_path / name).read_text() == text


def test_writers_at_once_lose_nothing_and_a_link_stays_a_link(tmp_path):
    link = tmp_path / "link.yaml"
    link.symlink_to(tmp_path / "s.yaml")
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: append_cases(link, [Case(case_id=f"c{n}")]), range(6)))
    assert link.is_symlink()
    assert len(read_suite(link).cases) == 6
