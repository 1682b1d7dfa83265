"""Statements against a field that is true, false or null."""

from collections import Counter
from collections.abc import Iterator
from functools import cache, cached_property, lru_cache
from itertools import islice
from typing import Any, NamedTuple

from stepcheck.checks.grounding.doubt import Doubt
from stepcheck.checks.grounding.fields import features
from stepcheck.checks.grounding.fields.features import Feature, truth_of
from stepcheck.checks.grounding.fields.hedges import is_hedged
from stepcheck.checks.grounding.fields.phrases import Mention, Phrases, key_words, plain, squeezed
from stepcheck.checks.grounding.fields.records import FIRST_HAND, OWN_KEY, Record, Records
from stepcheck.checks.grounding.fields.stance import Stance, stance
from stepcheck.text.page import pattern, spellings
from stepcheck.text.sentences import Span, sentences

# Keys that only hold flags together. Under any other, such as "parking", the flags are kinds of that thing.
_HOLDERS = frozenset(
    spellings("attribute feature amenitie facilitie option flag setting propertie service policie data result info")
)
# Anything may be "available", so these count only when said of the record itself.
_VAGUE = frozenset(spellings("available open closed active valid free ready complete required enabled default new"))
_ITSELF = pattern(
    r"\b(?:it|(?:this|that|the|your) (?:item|product|one|store|shop|account|room|book|model))"
    r"(?:'s| is| isn't)(?: (?:not|\w+ly|still|now|no longer))* $"
)
_ANOTHER_ONE = pattern(
    r"\b(?:another|other(?! amenit)|similar|alternatives?|instead|nearby|the \w+ one)\b"
    r"|其他|其它|另一|别的|类似|附近|对面|隔壁|周边"
)
_ELSEWHERE = pattern(r"(?: (?:is|are))?(?: available)? (?:nearby|next door|across the)\b")
_CONTRASTED = pattern(r"(?:\b(?:unlike|than) (?:\w+ )?|不像|不同于)\Z")
_CAN = pattern(r"(?:可以?|能|支持|无法)\Z")
_CODE = pattern(r"\b[a-z]+[_-]?\d{2}\w*|(?<=#)\d+|(?<=order )\d{3,}|(?<=订单)\d{3,}")
_NAME_BEFORE = pattern(r"(?:[A-Z][a-z]+|&|\d\w*) \Z")


class Flag(NamedTuple):
    record: Record
    key: str
    value: Any
    refutes: frozenset[bool]
    """The stances it contradicts: True is to affirm the feature."""
    kind_of: str = ""


class Claim(NamedTuple):
    mention: Mention
    sentence: Span
    feature: str
    affirms: bool
    qualifier: str


class Flags:
    def __init__(self, records: Records) -> None:
        self._records = records
        self._flags: dict[str, list[Flag]] = {}
        read_key = cache(features.feature_of_key)
        for record in records.all:
            prefix, kind_of = _shared_prefix(record), _kind_of(record)
            for key, value in record.fields.items():
                if feature := features.feature_of_value(value):
                    self._add(feature, Flag(record, str(key), value, frozenset({feature.opposite})))
                elif feature := read_key(str(key), prefix):
                    refutes = _refuted(feature, value, record)
                    self._add(feature, Flag(record, str(key), value, refutes, "" if feature.asked else kind_of))
        checked = [name for name, flags in self._flags.items() if any(f.refutes and f.record.first_hand for f in flags)]
        ways = {way: feature for name in checked for way, feature in features.ways_to_say(name)}
        self._phrases = Phrases(ways | {name: Feature(name) for name in checked})
        self._by_name: dict[str, dict[str, list[Flag]]] = {}

    def _add(self, feature: Feature, flag: Flag) -> None:
        self._flags.setdefault(feature.name, []).append(flag)

    def doubts(self, text: str) -> Iterator[Doubt]:
        claims = list(self._claims(text))
        for claim in claims:
            flags = self._meant(claim, claims)
            if not flags or not all(_contradicts(claim, flag) for flag in flags):
                continue
            flag = next((flag for flag in reversed(flags) if flag.record.first_hand), None)
            if flag and (claim.feature, claim.affirms) not in self._said_in_prose:
                at, key = claim.sentence.start, f"{flag.record.key}.{flag.key}" if flag.kind_of else flag.key
                verb = "is not settled by" if flag.value is None else "contradicts"
                yield Doubt(
                    at + claim.mention.start, at + claim.mention.end, f"{verb} {flag.record.shown(key, flag.value)}"
                )

    def _claims(self, text: str, *, lenient: bool = False) -> Iterator[Claim]:
        """With `lenient`, merely to speak of a feature is to affirm it."""
        if not any(self._phrases.find(plain(text))):
            return
        for sentence in sentences(text):
            words = plain(sentence.text)
            if not lenient and is_hedged(words):
                continue
            for mention in self._phrases.find(words):
                feature = self._phrases.meanings[mention.phrase]
                flag = self._flags[feature.name][0]
                if _is_in_a_name(sentence.text, mention) or not _is_beside(flag.kind_of, words, mention):
                    continue
                if features.is_event(feature.name) and _CAN().search(words, max(mention.start - 2, 0), mention.start):
                    continue
                predicate = features.is_predicate(mention.phrase) or flag.key == f"是否{mention.phrase}"
                said = stance(words, mention.start, mention.end, predicate=predicate, kind=bool(flag.kind_of))
                if said := said or (Stance(True) if lenient else None):
                    yield Claim(mention, sentence, feature.name, said.affirms != feature.opposite, said.qualifier)

    @cached_property
    def _said_in_prose(self) -> set[tuple[str, bool]]:
        texts = set(self._records.prose())
        claims = (claim for kind, text in texts for claim in self._claims(text, lenient=kind in FIRST_HAND))
        return {(claim.feature, claim.affirms) for claim in claims}

    def _meant(self, claim: Claim, claims: list[Claim]) -> list[Flag]:
        """The flags of the record that the claim names; of every record if it names none."""
        words = plain(claim.sentence.text)
        lead = words[: claim.mention.start]
        names = [
            name
            for name in self._records.named_in(words)
            if not _CONTRASTED().search(words, max(name.start - 20, 0), name.start)
        ]
        names = [name for name in names if name.end <= len(lead)][-1:] or names
        if _ANOTHER_ONE().search(lead[names[0].end :] if names else lead):
            return []
        if not self._flags[claim.feature][0].kind_of and _ELSEWHERE().match(words, claim.mention.end):
            return []
        of_itself = _ITSELF().search(lead[-60:]) or (names and _ITSELF().search("it" + lead[names[0].end :]))
        if claim.feature in _VAGUE and not of_itself:
            return []
        if names:
            return [flag for name in names for flag in self._owned(claim.feature).get(name.phrase, ())]
        flags = self._flags[claim.feature]
        # A code that no record has, or the opposite said elsewhere, shows that the text has other things in mind.
        if _CODE().search(lead) and self._owned(claim.feature):
            return []
        return [] if any(c.feature == claim.feature and c.affirms != claim.affirms for c in claims) else flags

    def _owned(self, feature: str) -> dict[str, list[Flag]]:
        if feature not in self._by_name:
            owned = self._by_name[feature] = {}
            for flag in self._flags[feature]:
                for name in {name for record in flag.record.lineage() for name in record.names}:
                    owned.setdefault(name, []).append(flag)
        return self._by_name[feature]


def _contradicts(claim: Claim, flag: Flag) -> bool:
    narrowed = not claim.affirms and claim.qualifier not in ("", flag.value) and flag.value is not None
    return claim.affirms in flag.refutes and not narrowed


def _refuted(feature: Feature, value: Any, record: Record) -> frozenset[bool]:
    if value is None:
        # Among yes-or-no fields null means "not known". Elsewhere, as in coupon: null, it means "none".
        return frozenset({True, False} if feature.asked or _is_checklist(record) else {not feature.opposite})
    truth = truth_of(value)
    return frozenset() if truth is None else frozenset({truth == feature.opposite})


def _is_checklist(record: Record) -> bool:
    if any(key != OWN_KEY for key in record.names.values()):
        return False  # it is a thing, such as an order, and its fields are of every sort
    values = list(islice(record.fields.values(), 50))
    answers = sum(truth_of(value) is not None for value in values)
    blanks = sum(value is None for value in values)
    return (answers >= 2 or blanks >= 4) and 3 * (answers + blanks) >= 2 * len(values)


def could_be_a_flag(value: Any) -> bool:
    return value is None or isinstance(value, bool) or (isinstance(value, str) and _is_a_state(value[:17]))


@lru_cache(maxsize=4096)
def _is_a_state(word: str) -> bool:
    return truth_of(word) is not None or features.feature_of_value(word) is not None


def _is_answer(value: Any) -> bool:
    return value is None or truth_of(value) is not None


def _shared_prefix(record: Record) -> str:
    """The word that several flags start with, like "hotel" in hotel_spa, hotel_pool and hotel_gym."""
    keys = [str(key) for key, value in record.fields.items() if _is_answer(value)]
    firsts = Counter(words[0] for key in keys if len(keys) > 2 and len(words := key_words(key)) > 1)
    word, count = firsts.most_common(1)[0] if firsts else ("", 0)
    return word if count > 2 and word not in ("is", "has", "can", "free", "no", "non", "not") else ""


def _kind_of(record: Record) -> str:
    if record.family or len(record.fields) < 2 or OWN_KEY in record.names.values():
        return ""
    if not all(map(_is_answer, record.fields.values())) or not record.key.isascii():
        return ""
    noun = squeezed("".join(key_words(record.key)[-1:]))
    feature = features.feature_of_key(noun)
    return "" if noun in _HOLDERS or feature is None else feature.name


def _is_beside(noun: str, words: str, mention: Mention) -> bool:
    if not noun:
        return True
    around = squeezed(words[max(mention.start - 80, 0) : mention.end + 60])
    return any(way in around for way, _ in features.ways_to_say(noun))


def _is_in_a_name(sentence: str, mention: Mention) -> bool:
    """As "Street" is in "12 Mill Street"."""
    word = sentence[mention.start : mention.end]
    before = _NAME_BEFORE().search(sentence, max(mention.start - 24, 1), mention.start)
    return word.isalpha() and word.istitle() and word.lower() != "wifi" and bool(before)
