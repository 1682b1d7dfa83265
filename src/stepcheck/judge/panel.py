"""The judge: every vote on a trace, and what they come to."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from stepcheck.judge.findings import findings_of
from stepcheck.judge.material import material
from stepcheck.judge.reading import QUESTIONS, Ballot
from stepcheck.judge.voter import Cache, Poll, Voter, is_final
from stepcheck.model.case import Case
from stepcheck.model.finding import Finding
from stepcheck.model.judging import Judging
from stepcheck.model.language_models import JudgeSettings, Price, cost_of
from stepcheck.model.trace import Trace
from stepcheck.model.values import as_text, shorten, snapshot
from stepcheck.text.language import language_of

_LONGEST_RAW_REPLY = 20_000


@dataclass
class Opinion:
    judging: Judging
    answers: dict[str, bool | None] = field(default_factory=dict)
    """By question. None where the votes tie, or where what was cut from the trace may have misled the judge."""
    findings: list[Finding] = field(default_factory=list)
    reason: str = ""
    is_final: bool = False
    """The judge won't answer for any other trace either."""


class Panel:
    def __init__(self, settings: JudgeSettings, prices: Mapping[str, Price], place: str) -> None:
        """Its functions are already loaded, and its prompt is the text itself."""
        self._settings, self._prices = settings, prices
        self._voters = [Voter(member, settings, place) for member in (settings, *settings.panel)]

    async def opinion(self, case: Case, trace: Trace, findings: Sequence[Finding], cache: Cache | None) -> Opinion:
        fitted = partial(material, case, trace, findings)
        language = self._settings.language or language_of(as_text(case.input or trace.input))
        samples = range(self._settings.votes)
        polls = await asyncio.gather(*(one.poll(fitted, language, n, cache) for one in self._voters for n in samples))
        return _counted(polls, self._record(polls), trace)

    async def close(self) -> None:
        for voter in self._voters:
            await voter.client.close()

    def _record(self, polls: list[Poll]) -> Judging:
        votes = [poll.ballot.vote for poll in polls if poll.ballot]
        spent = [(poll.model, tokens) for poll in polls for tokens in poll.spent]
        counts = [tokens and tokens.count for _, tokens in spent]
        costs = [cost_of(tokens, model, self._prices) for model, tokens in spent]
        return Judging(
            votes=votes,
            disagreed=[question for question in QUESTIONS if len({getattr(vote, question) for vote in votes}) > 1],
            tokens=None if None in counts else sum(filter(None, counts)),
            cost=None if None in costs or not self._prices else sum(filter(None, costs)),
            cached=sum(poll.cached for poll in polls),
            shortened=any(poll.shortened for poll in polls),
        )


def _counted(polls: list[Poll], judging: Judging, trace: Trace) -> Opinion:
    """An answer needs more than half of all the votes, so that a vote which never came can't have changed it."""
    opinion = Opinion(judging, is_final=any(map(is_final, polls)))
    ballots = [poll.ballot for poll in polls if poll.ballot]
    sides = {
        question: next(
            (side for said in (True, False) if len(side := _saying(ballots, question, said)) * 2 > len(polls)), []
        )
        for question in QUESTIONS
    }
    if not all(sides.values()) and (failed := next((poll for poll in polls if poll.error), None)):
        assert failed.error
        judging.error = snapshot(f"the judge {failed.model} gave no verdict: {failed.error}")
        judging.raw_reply = failed.error.raw and snapshot(shorten(failed.error.raw, _LONGEST_RAW_REPLY))
        return opinion
    opinion.answers = {question: getattr(side[0].vote, question) if side else None for question, side in sides.items()}
    if judging.shortened and opinion.answers["has_hallucination"]:  # the evidence may be in what was cut
        opinion.answers["has_hallucination"] = None
        opinion.answers["is_task_success"] = opinion.answers["is_task_success"] or None
    opinion.reason = (sides["is_task_success"] or ballots)[0].vote.reason
    if opinion.answers["is_task_success"] is False:
        opinion.findings += findings_of("failure", sides["is_task_success"][0], trace)
    if opinion.answers["has_hallucination"]:
        fatal = _saying(ballots, "hallucination_level", "fatal")
        if len(fatal) * 2 > len(polls):
            opinion.findings += findings_of("hallucination", fatal[0], trace, level="fatal")
        else:
            opinion.findings += findings_of(
                "hallucination", sides["has_hallucination"][0], trace, level="minor", severity="warn"
            )
    if opinion.answers["has_plan_error"]:
        opinion.findings += findings_of("plan_error", sides["has_plan_error"][0], trace)
    return opinion


def _saying(ballots: list[Ballot], question: str, answer: object) -> list[Ballot]:
    return [ballot for ballot in ballots if getattr(ballot.vote, question) == answer]
