"""What a text says about when a place is open."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby, pairwise

from stepcheck.checks.grounding.fields.days import Days, days_in
from stepcheck.checks.grounding.fields.hedges import admits_not_knowing, is_hedged
from stepcheck.checks.grounding.fields.phrases import plain
from stepcheck.text.fact import Time
from stepcheck.text.page import pattern
from stepcheck.text.scan import scan
from stepcheck.text.sentences import Span, sentences

_SHUT = (
    r"\bclosed\b|(?:\bnot|n't|\bnever) (?:open|operate)\b"
    r"|(?<!无)休息|闭馆|闭店|(?:不|暂停)(?:对外)?(?:营业|开放|开门)|停业|歇业|公休"
)
_STATE = pattern(
    rf"(?P<shut>{_SHUT})|\b(?:open(?:s|ing)?|operat\w+|(?<!\d )hours|24 hours|clos(?:es?|ing))\b"
    r"|营业|开放|开门|关门|打烊|开馆|无休"
)
_SOMETHING_ELSE = pattern(
    r"\b(?:happy hours?|kitchen|served|holidays?|review\w*|wish\w*|would|could|might|used to|was|were|next|last|this"
    r" (?:\w+day|week\w*)|support line|hotline|website|online)\b"
    r"|节假日|可能|下周|上周|本周|这周|热线|官网|线上"
    r"|(?:\bnot|n't|\bnever) closed\b|不(?:休息|闭馆|闭店|是)|并非|\b(?:you|we) can (?:go|come|meet|visit)\b"
)
_EXCEPT = pattern(r"\b(?:except|excluding|apart from|other than|but not|exception)\b|除")
_VARIES = pattern(
    r"\b(?:extended|longer|shorter|later|earlier|reduced|different|var(?:y|ies|ying)|most)\b|延长|缩短|提前"
)
_PART_OF_A_DAY = pattern(r"\b(?:mornings?|afternoons?|evenings?|nights?|lunch|dinner)\b|[上中下]午|[早晚]上|夜间")
_BREAK = pattern(
    r"[;；]|\b(?:but|with|while|except|excluding|apart from|other than|however)\b"
    r"|但|除(?!外)|[(,，](?=[^(,，]{1,20}除外)"
)
_NOT_EVERY = pattern(r"(?:not|n't) (?:open|operate) (?:every|daily|all|seven|7|24)")
_COMMA = pattern(r"[,，(]| and | (?=周|星期)")
_LISTING = pattern(r"(?:[\s,、&/.]|\b(?:and|or|on|from)\b|[和及与])*")
_TO = pattern(r" ?(?:to|until|till|through|and|[-–—~至到]) ?(?:次日)?")
_CLOSES_BEFORE = pattern(r"(?:\b(?:until|till|to|clos\w+(?: \w+)? at)|[-–~至到]) ?\Z")
_OPENS_BEFORE = pattern(r"\b(?:open(?:s|ing)(?: \w+)? at|from) \Z")
_CLOSES_AFTER = pattern(" ?(?:关门|打烊|闭馆|闭店|结束)")
_OPENS_AFTER = pattern(" ?(?:开门|开馆|开始|起)")
_ROW = pattern(r"[\W\d_]*(?:(?:[ap]\.?m|to|and)\b[\W\d_]*)*")


@dataclass
class Opening:
    """One statement. Its places count from the start of `sentence`."""

    sentence: Span
    days: list[Days]
    opens: list[Time] = field(default_factory=list)
    closes: list[Time] = field(default_factory=list)
    shut: bool = False
    exception: bool = False
    """It only takes its days out of a wider statement."""

    @property
    def covered(self) -> frozenset[int]:
        return frozenset(day for days in self.days for day in days.days)


def speaks_of_hours(text: str) -> bool:
    return bool(_STATE().search(plain(text)))


def openings(text: str) -> Iterator[Opening]:
    for sentence in sentences(text):
        words = plain(sentence.text)
        days = [d for d in days_in(words) if not _is_name(sentence.text, d)]
        is_row = days and _ROW().fullmatch(words, days[-1].end) and not words[: days[0].start].strip("-*•| ")
        if not (is_row or _STATE().search(words)):
            continue
        if is_hedged(words) or admits_not_knowing(words) or _SOMETHING_ELSE().search(words):
            continue
        times = [fact for fact in scan(sentence.text) if isinstance(fact, Time)]
        said: list[Days | Time] = [*days, *times]
        said.sort(key=lambda item: item.start)
        starts = [item.start for item in said]
        for start, end in _parts(words):
            within = said[bisect_left(starts, start) : bisect_left(starts, end)]
            yield from _read_part(sentence, words, (start, end), within)


def _is_name(sentence: str, days: Days) -> bool:
    """Daily and Sun in the middle of a name, and "sat" as a verb."""
    word = sentence[days.start : days.end]
    return word in ("sat", "sun", "wed") or (word in ("Daily", "Sun") and sentence[days.end + 1 :][:1].isupper())


def _parts(words: str) -> Iterator[tuple[int, int]]:
    """The sentence, cut wherever it turns, and between its open days and its closed ones."""
    cuts = {0, len(words), *(turn.start() for turn in _BREAK().finditer(words))}
    states = list(_STATE().finditer(words))
    for earlier, later in pairwise(states):
        if bool(earlier["shut"]) != bool(later["shut"]):
            commas = [comma.end() for comma in _COMMA().finditer(words, earlier.end(), later.start())]
            cuts.add(commas[-1] if commas else later.start())
    return pairwise(sorted(cuts))


def _read_part(sentence: Span, words: str, span: tuple[int, int], said: list[Days | Time]) -> Iterator[Opening]:
    part = words[slice(*span)]
    runs = [list(run) for _, run in groupby(said, type)]
    days = [[item for item in run if isinstance(item, Days)] for run in runs if isinstance(run[0], Days)]
    times = [[item for item in run if isinstance(item, Time)] for run in runs if isinstance(run[0], Time)]
    state = _STATE().search(part)
    shut = bool(state and state["shut"])
    if shut and (_PART_OF_A_DAY().search(part) or _NOT_EVERY().search(part)):
        yield from (Opening(sentence, run, exception=True) for run in days)
    elif not times:
        exception = bool(_EXCEPT().search(part) or _VARIES().search(part) or not state)
        if days or _VARIES().search(part):
            yield Opening(sentence, _narrowest(days[0]) if days else [], shut=shut, exception=exception and not shut)
    elif len(days) == len(times) and not shut and all(_is_one_list(words, run) for run in days):
        for run, clock in zip(days, times, strict=True):
            yield _with_times(Opening(sentence, _narrowest(run)), words, clock)
    elif not days and not shut:
        yield _with_times(Opening(sentence, []), words, times[0])
    else:
        # Which hours go with which days is unclear, but they are still days on which it is said to open.
        yield from (Opening(sentence, [d], exception=shut) for run in days for d in _narrowest(run))


def _is_one_list(words: str, run: list[Days]) -> bool:
    run = _narrowest(run)
    return all(_LISTING().fullmatch(words, a.end, b.start) for a, b in pairwise(run))


def _narrowest(run: list[Days]) -> list[Days]:
    """In "daily from Monday to Friday", daily is not seven days."""
    return [days for days in run if len(days.days) < 7] or run


def _with_times(opening: Opening, words: str, times: list[Time]) -> Opening:
    for time, following in zip(times, [*times[1:], None], strict=True):
        lead = words[max(time.start - 24, 0) : time.start]
        ends_a_range = opening.opens and _TO().fullmatch(words, opening.opens[-1].end, time.start)
        if ends_a_range or _CLOSES_AFTER().match(words, time.end):
            opening.closes.append(time)
        elif following and _TO().fullmatch(words, time.end, following.start):
            opening.opens.append(time)
        elif _CLOSES_BEFORE().search(lead):
            opening.closes.append(time)
        elif _OPENS_BEFORE().search(lead) or _OPENS_AFTER().match(words, time.end):
            opening.opens.append(time)
    return opening
