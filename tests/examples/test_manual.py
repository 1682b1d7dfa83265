"""The manual's examples are run, so that they can't go stale."""

import json
import re
from pathlib import Path

import pytest
import yaml

import stepcheck

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("README*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("block", [block for page in PAGES for block in blocks(page, "yaml")])
def test_yaml_examples_load(project, block):
    project.write("more/one.yaml", "case_id: other")
    keys = yaml.safe_load(block).keys()
    if keys <= stepcheck.Case.model_fields.keys():
        block = block if "case_id" in keys else f"case_id: example\n{block}"
    elif "cases" not in keys:
        block += "cases: [more/one.yaml]"
    assert stepcheck.load_suite(project.write("suite.yaml", block)).cases


@pytest.mark.parametrize("block", blocks(ROOT / "docs/traces.md", "json"))
def test_trace_examples_load(block):
    (trace,) = stepcheck.load_traces(json.loads(block))
    assert trace.steps


def test_the_python_example_runs():
    (block,) = blocks(ROOT / "docs/commands.md", "python")
    names = {}
    exec(block, names)
    assert len(names["traces"]) == len(names["again"].trials) == 6


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_ci_runs_the_readmes_test_command():
    (command,) = [line for line in blocks(ROOT / "README.md", "sh")[0].splitlines() if "pytest" in line]
    assert command in (ROOT / ".ci/run").read_text(encoding="utf-8")
