import pytest

from stepcheck import Case, load_suite
from stepcheck.model.errors import InputError

CASES = [{"case_id": "lend", "input": "借一本书"}, {"case_id": "renew", "input": "Renew it"}]


def ids(suite):
    return [case.case_id for case in suite.cases]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("s.yaml", "cases:\n- {case_id: lend, input: 借一本书}\n- {case_id: renew, input: Renew it}"),
        ("s.YML", "- {case_id: lend, input: 借一本书}\n- {case_id: renew, user_query: Renew it}"),
        ("s.yaml", "case_id: lend\ninput: 借一本书\n---\ncase_id: renew\ninput: Renew it\n---\n"),
        ("s.json", {"version": 1, "cases": CASES}),
        ("s.json", CASES),
        (
            "s.json",
            '\ufeff[\r\n{"case_id": "lend", "input": "借一本书"},\r\n{"case_id": "renew", "input": "Renew it"}]',
        ),
        ("s.jsonl", CASES),
        ("s.jsonl", [{"version": 1}, *CASES]),
    ],
)
def test_every_form_gives_the_same_cases(project, name, content):
    assert load_suite(project.write(name, content)).cases == [Case(**case) for case in CASES]


def test_one_case_is_a_suite(project):
    assert ids(load_suite(project.write("s.json", CASES[0]))) == ["lend"]


def test_python_values_are_a_suite():
    assert ids(load_suite([CASES[0], Case(**CASES[1])])) == ids(load_suite({"cases": CASES})) == ["lend", "renew"]


def test_globs_are_read_in_order_from_the_suites_folder(project):
    project.write("evals/more/b.jsonl", [{"case_id": "b"}])
    project.write("evals/more/a.yaml", "cases: [{case_id: a}]")
    project.write("evals/s.yaml", "cases: [{case_id: z}, more/*]")
    assert ids(load_suite("evals/s.yaml")) == ["z", "a", "b"]


def test_defaults_fill_only_what_a_case_leaves_out(project):
    project.write("more.jsonl", [{"case_id": "listed"}])
    text = """
        defaults: {category: loans}
        cases: [{case_id: plain}, {case_id: own, category: fines}, {case_id: off, category: null}, more.jsonl]
    """
    assert [c.category for c in load_suite(project.write("s.yaml", text)).cases] == ["loans", "fines", None, "loans"]


@pytest.mark.parametrize("written", ["0042", "NO", "on", "12:30", "2027-03-01", "1_000", "0x1F", "+1", ".5", "N/A"])
def test_text_stays_text(project, written):
    assert load_suite(project.write("s.yaml", f"case_id: a\ninput: {written}")).cases[0].input == written


def test_what_json_reads_as_a_value_is_one(project):
    suite = load_suite(project.write("s.yaml", "case_id: 7\ninput: [42, -1.5, true, null, '42']"))
    assert (suite.cases[0].case_id, suite.cases[0].input) == ("7", [42, -1.5, True, None, "42"])


def test_a_merged_anchor_yields_to_own_keys(project):
    suite = load_suite(project.write("s.yaml", "- &a {case_id: a, input: hi}\n- {<<: *a, case_id: b}"))
    assert [(case.case_id, case.input) for case in suite.cases] == [("a", "hi"), ("b", "hi")]


DOUBLING = "case_id: a\nmetadata:\n  k0: &k0 [1, 1]\n" + "".join(
    f"  k{n}: &k{n} [*k{n - 1}, *k{n - 1}]\n" for n in range(1, 30)
)
MISTAKES = [
    ("s.yaml", "", "s.yaml: the suite has no cases"),
    ("s.jsonl", "\n", "s.jsonl: the suite has no cases"),
    ("s.yaml", "just words", "expected a suite, a case or a list of cases"),
    ("s.yaml", "- {case_id: a, forbids: [x]}", 'case a: unknown key "forbids". Did you mean "forbid"?'),
    ("s.yaml", "gate: []\ncases: [{case_id: a}]", 'unknown key "gate". Did you mean "gates"?'),
    ("s.yaml", "- {case_id: a, budget: {token: 1}}", 'budget: unknown key "token". Did you mean "tokens"?'),
    ("s.yaml", "- {case_id: a, faults: [{tool: t, kind: timout}]}", 'Did you mean "timeout"?'),
    ("s.yaml", "- {case_id: a, severity: {extra_cal: warn}}", 'Did you mean "extra_call"?'),
    ("s.yaml", "- {case_id: a, budget: {tokens: many}}", "budget.tokens: expected a whole number"),
    ("s.yaml", "defaults: {tag: x}\ncases: [{case_id: a}]", 'defaults: unknown key "tag"'),
    ("s.yaml", "- {input: hi}", 'case 1: "case_id" is missing'),
    ("s.yaml", "- {case_id: a}\n- {case_id: a}", 'case 2: the case id "a" is repeated'),
    ("s.yaml", "case_id: a\ninput: x\ninput: y", 'line 3: the key "input" is repeated'),
    ("s.json", '{"case_id": "a", "input": 1, "input": 2}', 'the key "input" is repeated'),
    ("s.yaml", "version: 2\ncases: [{case_id: a}]", "format version 2"),
    ("s.yaml", "cases: [gone/*.yaml]", 'no file matches "gone/*.yaml"'),
    ("s.yaml", "case_id: a\ninput: [1,\n", "not valid YAML"),
    ("s.yaml", "case_id: a\ninput: !thing x", "line 2: the tag !thing is not supported"),
    ("s.yaml", "case_id: a\ninput: &me [*me]", "refers to no anchor before it"),
    ("s.yaml", DOUBLING, "aliases expand to more than the limit"),
    ("s.yaml", "case_id: a\ninput: " + "[" * 500 + "]" * 500, "nested deeper than the limit"),
    ("s.json", '{"case_id": "a", "input": ' + "[" * 5000 + "]" * 5000 + "}", "nested deeper than the limit"),
    ("s.json", '{\n"case_id": "a",\n"input" 1}', "line 3: not valid JSON"),
    ("s.jsonl", '{"case_id": "a"}\n\n{"case_id": "b', "line 3: not valid JSON: it breaks off"),
    ("s.yaml", "case_id: a\ntags:\n\t- x", r"The line reads '\t- x'"),
    ("s.json", '{"case_id": "a" // why\n}', "// why"),
    ("s.toml", "case_id: a", "a suite is a .yaml"),
]


@pytest.mark.parametrize(("name", "content", "cause"), MISTAKES, ids=[cause for *_, cause in MISTAKES])
def test_a_mistake_is_one_line_with_file_place_and_cause(project, name, content, cause):
    project.write(name, content)
    with pytest.raises(InputError) as refusal:
        load_suite(name)
    (message,) = str(refusal.value).splitlines()
    assert message.startswith(name)
    assert cause in message


def test_a_mistake_in_a_listed_file_names_that_file(project):
    project.write("more.yaml", "- {case_id: a, inpt: x}")
    with pytest.raises(InputError, match=r'more\.yaml, case a: unknown key "inpt"'):
        load_suite(project.write("s.yaml", "cases: more.yaml"))


def test_another_encoding_is_refused_with_the_remedy(project):
    (project.path / "s.yaml").write_text("case_id: 借书", encoding="gbk")
    with pytest.raises(InputError, match="Save it as UTF-8"):
        load_suite("s.yaml")
