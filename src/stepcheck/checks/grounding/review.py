"""Every grounding check on one trace, and how grave each thing that they find is."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, Literal

from stepcheck.checks.assessment import Assessment, Observation, Unchecked
from stepcheck.checks.grounding import citations, expected
from stepcheck.checks.grounding.claims.false_claims import false_claims
from stepcheck.checks.grounding.doubt import Doubt
from stepcheck.checks.grounding.evidence import Evidence, gather
from stepcheck.checks.grounding.facts import FactCheck, is_attributed
from stepcheck.checks.grounding.fields.contradictions import contradicted_fields
from stepcheck.checks.grounding.statements import Statement, statements
from stepcheck.checks.grounding.values import alike, covers
from stepcheck.model.finding import Finding, Quote
from stepcheck.model.traits import Traits
from stepcheck.model.values import as_text, show
from stepcheck.text.fact import Fact, Link
from stepcheck.text.scan import scan
from stepcheck.text.subjects import terms

_MOST_EXPLAINED = 20


class GroundingReview:
    def __init__(self, assessment: Assessment, declared: Mapping[str, Traits]) -> None:
        self.assessment, self.declared = assessment, declared
        self.case, self.trace = assessment.case, assessment.trace
        self.statements = statements(self.trace)
        self.answer = [statement for statement in self.statements if not statement.is_thought]
        self.explained = 0

    @cached_property
    def evidence(self) -> Evidence:
        return gather(self.case, self.trace, self.assessment.calls)

    @cached_property
    def facts(self) -> FactCheck:
        return FactCheck(self.evidence, self.trace.started_at.date() if self.trace.started_at else None)

    @cached_property
    def request(self) -> str:
        return as_text(self.trace.input if self.case.input is None else self.case.input)

    @cached_property
    def asked(self) -> list[Fact]:
        return scan(self.request)

    @cached_property
    def comparison(self) -> expected.Comparison:
        """With `expected_answer`; else with the words that `expect_output` looks for, if they weren't found."""
        missed = any(finding.code == "wrong_answer" for finding in self.assessment.findings)
        wanted = self.case.expected_answer or ("; ".join(_sought(self.case.expect_output)) if missed else "")
        return expected.compare(wanted, self.answer, self.asked) if wanted else expected.Comparison()

    def observations(self) -> Iterator[Observation]:
        case = self.case
        if self.trace.status == "finished":
            yield from self._expected_answer()
            yield from self._citations() if case.expect_citations else ()
        if case.reference_evidence or case.expected_answer:
            truth = [reference.text for reference in case.reference_evidence] or [str(case.expected_answer)]
            self.assessment.recall = expected.recall(truth, self.answer, self.asked)
        if "grounding" not in case.skip and self.statements:
            self.assessment.grounded = True
            for statement in self.statements:
                yield from self._hallucinations(statement)

    def _expected_answer(self) -> Iterator[Observation]:
        if not self.case.expected_answer:
            return
        if self.answer and (problems := list(self.comparison.problems())):
            yield Finding(code="wrong_answer", message="; ".join(problems))
        elif not self.answer or not self.comparison.decided:
            yield Unchecked("expected_answer")

    def _citations(self) -> Iterator[Observation]:
        if not self.answer:
            yield Unchecked("expect_citations")
        names = citations.citable(self.evidence.of_kind("reference", "result") + self.evidence.injected)
        problems: list[str] = []
        for statement in self.answer:
            cited = citations.citations(statement, names)
            facts = [
                fact
                for fact in statement.assertions()
                if not any(covers(given, fact) for given in self.asked) and not is_attributed(fact, statement)
            ]
            problems += citations.citation_problems(statement, facts, cited, self.facts.index)
        if problems and self.evidence.incomplete:
            yield Unchecked("expect_citations")
        elif problems:
            yield Finding(code="wrong_answer", message="; ".join(problems[:3]) + ("; and more" if problems[3:] else ""))

    def _hallucinations(self, statement: Statement) -> Iterator[Observation]:
        text, evidence = statement.text, self.evidence
        found: list[Finding] = []
        if not statement.is_thought:
            claims = false_claims(text, statement.position, self.assessment.calls, evidence, self.declared)
            found += [_finding("false_claim", statement, doubt, "fatal") for doubt in claims]
            if found and self.trace.calls_unknown:
                found.clear()
                yield Unchecked("grounding")
        unfound = list(self._unsupported_facts(statement))
        found += [
            _finding("unsupported_fact", statement, doubt, "minor") for doubt in contradicted_fields(text, evidence)
        ]
        if self.case.reference_evidence and not statement.is_thought:
            from stepcheck.checks.grounding.support.screen import can_screen, unsupported_statements

            if can_screen(text, evidence):
                unfound += [
                    _finding("unsupported_fact", statement, d, "minor") for d in unsupported_statements(text, evidence)
                ]
            elif not statement.facts:
                yield Unchecked("grounding")
        if unfound and evidence.incomplete:
            yield Unchecked("grounding")
        else:
            found += unfound
        yield from _one_for_each_place(found)

    def _unsupported_facts(self, statement: Statement) -> Iterator[Finding]:
        if not statement.facts:
            return
        doubted, in_place = self.facts.unsupported(statement), dict(self._in_place_of_expected(statement))
        missing = [want.fact for want in self.comparison.missing]
        expects_an_answer = self.case.expected_answer or self.case.expect_output is not None
        decisive = not expects_an_answer and bool(self.answer) and statement is self.answer[-1]
        for fact in doubted:
            replaces = fact in in_place or (not statement.is_thought and any(alike(fact, want) for want in missing))
            fatal = replaces or (decisive and not isinstance(fact, Link))
            self.explained += 1
            why = self.facts.why(fact, statement) if self.explained <= _MOST_EXPLAINED else "is in no evidence"
            yield _finding(
                "unsupported_fact", statement, Doubt(fact.start, fact.end, why), "fatal" if fatal else "minor"
            )
        for fact, still_wrong in in_place.items():
            if fact not in doubted and still_wrong:
                yield _finding("unsupported_fact", statement, Doubt(fact.start, fact.end, still_wrong), "fatal")

    def _in_place_of_expected(self, statement: Statement) -> Iterator[tuple[Fact, str | None]]:
        """Facts given where another was expected, with why that is unsupported even if some evidence holds them."""
        for said, want in self.comparison.misplaced:
            if said.statement is statement:
                yield said.fact, f"is the value for {show(want.beside.strip(), 40)}"
        for said in self.comparison.others:
            if said.statement is statement and not is_attributed(said.fact, statement):
                for want in self.comparison.missing:
                    if expected.stands_in_for(said, want, terms(self.request)):
                        holders = list(self.facts.holders(said.fact, statement))
                        only_seen = holders and all(source.kind == "result" for source in holders)
                        why = f"stands in place of the expected {show(want.fact.text)}"
                        yield said.fact, f"{why}; it was taken from {holders[0].name}" if only_seen else None


def _sought(pattern: Any) -> Iterator[str]:
    if isinstance(pattern, dict):
        for key, operand in pattern.items():
            yield from _sought(operand) if not key.startswith("$") or key in ("$contains", "$all", "$text") else ()
    elif isinstance(pattern, list):
        yield from (words for item in pattern for words in _sought(item))
    elif pattern is not None:
        yield as_text(pattern)


def _finding(code: str, statement: Statement, doubt: Doubt, level: Literal["minor", "fatal"]) -> Finding:
    quote = Quote(text=statement.text[doubt.start : doubt.end], start=doubt.start, end=doubt.end)
    said = show(quote.text, 100)
    return Finding(
        code=code,
        severity="fail" if level == "fatal" else "warn",
        step_index=statement.step.step_index if statement.step else None,
        message=f"{said} {doubt.why}" if code != "false_claim" else f"says {said}, {doubt.why}",
        level=level,
        quote=quote,
    )


def _one_for_each_place(findings: list[Finding]) -> Iterator[Finding]:
    """Where two checks doubt the same words, the graver finding stands, and then the more exact."""
    taken: set[tuple[str, int]] = set()
    kept = []
    for finding in sorted(findings, key=lambda f: (f.level != "fatal", len(f.quote.text) if f.quote else 0)):
        assert finding.quote
        covered = {(finding.code, at) for at in range(finding.quote.start, finding.quote.end)}
        if taken.isdisjoint(covered):
            taken |= covered
            kept.append((finding.quote.start, finding))
    return (finding for _, finding in sorted(kept, key=lambda pair: pair[0]))
