"""Whether a sentence affirms or denies a phrase in it. Where its grammar leaves doubt, it does neither."""

from typing import NamedTuple

from stepcheck.checks.grounding.fields.hedges import admits_not_knowing, leads_to_a_maybe
from stepcheck.text.page import HAN, pattern

_REACH = 200
_TURN = pattern(
    r"\b(?:but|however|while|whereas|although|though|yet|because|since|despite|except)\b|[;|]|但|不过|而|，"
)
_ASIDE = pattern(r"(?:(?<=not)|(?<=n't)), (?:however|though|\w+ly|in fact|of course),")
_HAN = pattern(f"[{HAN}]")

_VERB = (
    r"is|are|'s|'re|was|were|be|been|being|remains?|ha(?:s|ve|ving)|offer(?:s|ing)?|provid(?:es?|ing)|includes?"
    r"|featur(?:es?|ing)|accept(?:s|ing)?|tak(?:es?|ing)|allow(?:s|ing)?|support(?:s|ing)?|boasts?|serves?|with"
    r"|requires?|enjoy|purchased?|covered by"
)
_CUE = pattern(
    r"(?P<not>(?:\bnot|n't|\bnever|\bno longer|\bcannot)(?: (?:\w+ly|yet|seem to|appear to|come|does it))*"
    rf"(?: (?:{_VERB}))*)\b|\b(?P<no>no|without|lack(?:s|ing)?|neither|nor(?: (?:does|do|is) \w+)?(?: (?:{_VERB}))?)\b"
    rf"(?: of\b)?|(?P<or>\bor )?(?:\b|(?='))(?:{_VERB})\b"
)
_NEXT_ITEM = pattern(
    r"[,:/]|\b(?:and|or|as well as|such as|like|including|options for|(?:described|known) (?:as|for))\b"
)
_ANOTHER_PHRASE = pattern(r"\b(?:about|regarding|for|to|from|by|at|than|that|which|who|it|they|you|we|i|only)\b")
_A_PARTICULAR_ONE = pattern(r"\b(?:the|your|their|his|her|my|this|these|of|on|in)\b")
_NEW_CLAUSE = pattern(r"\b(?:it|they|you|we|i|who|customers?|\w+ed (?:the|its|their))\b")
_UNQUALIFIED = pattern(r"(?:\W|\b(?:an?|any|\w+ly|yet|still|also|now|considered)\b)*")
_FILLER = r"(?: (?:options?|services?|access|facilities|areas?))?"
_ENDS_THE_PHRASE = pattern(
    rf"{_FILLER}(?:\s*(?:$|[^\w\s-]|- )| (?:and|or|nor|as|for|at|in|on|to|with|is|are|available|included|now|right"
    r"|today|here|there|too|either|anymore|yet|already|again|which|so|by|due|\w+ly)\b)"
)
_PREDICATE = pattern(
    r"(?P<list>[^.:]{0,80}?) (?:is|are)(?: (?:also|\w+ly|all|both|still))?(?P<not> not|n't| no longer)?"
    r"(?: \w+ly)? (?P<un>un)?(?:available|offered|provided|included|accepted|allowed|supported|permitted)\b"
)
_ANSWER = pattern(
    rf"{_FILLER}[* ]*:[* ]*(?:(?P<yes>yes|true|available|included|是|有|支持)"
    r"|no|none|false|not (?:available|included)|否|无|没有|不支持)[* ]*(?:$|[.,;。，(])"
)
_LAST_CELL = pattern(r"[* ]*\|([^|]{1,30})\|\s*")
_NEEDED = pattern(r"(?: (?:is|are))?(?: not|n't)? (?:required|needed|necessary)\b")
_BARE_PLURAL = pattern(r"^\W*(?!.*\b(?:the|these|those|your|they|there|both|you|we)\b).*s $")
_ITEM_BREAK = pattern(r",|\b(?:and|or)\b")

_ZH_VERB = "提供|支持|包含|包括|配备|配有|设有|带有|接受|允许|购买|可以|含|带|有|是|可|能|已"
_ZH_CUE = pattern(
    rf"(?P<not>(?:不(?![仅错少同])|没|未|无(?![线理需论])法?|非(?!常))再?)(?:{_ZH_VERB})*|(?<!所)(?:{_ZH_VERB})"
)
_ZH_ITEMS = pattern(r"(?:[^、,和或及与]{0,8}(?:、|和|或者?|以?及|与))*(?P<qualifier>[^、,和或及与]{0,4})")
_ZH_PREDICATE = pattern(
    r"(?:[、和或及与][^、,和或及与]{1,8}?)*? ?[均都也]?暂?(?P<not>不|没)?(?:提供|支持|可用|有)(?:$|[。,!])"
)
_ZH_PUT_OFF = pattern(r" ?(?:的(?![。,!]|$)|后|时|前|情况|状态|信息|条件|门槛|费|与否)")


class Stance(NamedTuple):
    affirms: bool
    qualifier: str = ""
    """A word that narrows the phrase. "No free parking" doesn't say that there is no parking."""


def stance(sentence: str, start: int, end: int, *, predicate: bool = False, kind: bool = False) -> Stance | None:
    """What a `plain` sentence says of the phrase between `start` and `end`.

    A `predicate` needs no verb in Chinese (包邮). A `kind` modifies a noun nearby, as "street" does "parking".
    """
    lead = _ASIDE().sub("", sentence[max(start - _REACH, 0) : start])
    before = _TURN().split(lead)[-1]
    after = _TURN().split(sentence[end : end + _REACH], 1)[0]
    if leads_to_a_maybe(lead) or admits_not_knowing(before + sentence[start:end] + after):
        return None
    if answer := _ANSWER().match(after) or _ANSWER().match(_next_cell(sentence, end)):
        return Stance(bool(answer["yes"]))
    if _HAN().search(before[-4:] + sentence[start:end] + after[:2]):
        return _chinese(before.rpartition(",")[2], after, predicate)
    if after.startswith((" of ", "-")) or _NEEDED().match(after) or not (kind or _ENDS_THE_PHRASE().match(after)):
        return None
    return _english(before, after, kind)


def _next_cell(sentence: str, end: int) -> str:
    """The second cell of a two-column table row, as if it followed a colon."""
    cell = _LAST_CELL().fullmatch(sentence, end)
    return f":{cell[1]}" if cell else ""


def _english(before: str, after: str, kind: bool) -> Stance | None:
    governed = _governed(before, kind)
    said = _PREDICATE().match(after)
    if said is None or _CUE().search(said["list"]) or _NEW_CLAUSE().search(said["list"]):
        return governed
    item = _NEXT_ITEM().split(before)[-1]
    affirms = not (said["not"] or said["un"])
    if governed and _CUE().search(item) and _ITEM_BREAK().search(said["list"]):
        return governed  # the predicate is the next clause's
    if governed and not governed.affirms and (" or " in before + said["list"] or _CUE().search(item)):
        return governed if affirms else None  # "no A or B is available"
    if governed and governed.affirms != affirms and _ITEM_BREAK().search(said["list"]):
        return None
    if _ANOTHER_PHRASE().search(item.rpartition(" that ")[2]) or "neither" in before:
        return None
    return Stance(affirms, _qualifier(item))


def _governed(before: str, kind: bool) -> Stance | None:
    """The stance given by the last verb or negation, if only the items of a list come between."""
    cues = list(_CUE().finditer(before))
    if not cues:
        return None
    cue = cues[-1]
    between = before[cue.end() :]
    if cue["not"] and (between.startswith(" only") or "require" in cue[0]):
        return None  # what isn't required may still be offered
    *earlier, item = _NEXT_ITEM().split(between)
    if len(item.split()) > 4 or _ANOTHER_PHRASE().search(item) or _NEW_CLAUSE().search(between):
        return None
    if not kind and _A_PARTICULAR_ONE().search(item):
        return None
    subject = before[: cue.start()].rstrip()
    plural = cue[0].startswith("are") or subject.endswith("are")
    if plural and _BARE_PLURAL().match(subject.removesuffix("are").rstrip() + " "):
        return None  # "sale items are not refundable" is a rule, not a report
    denies = bool(cue["not"] or cue["no"] or (cue["or"] and any(c["not"] for c in cues[:-1])))
    if denies and earlier and " and " in between and (cue["no"] or (len(earlier) == 2 and not earlier[1].strip())):
        return None  # "no lift and free parking"
    return Stance(not denies, _qualifier(item))


def _qualifier(item: str) -> str:
    return "" if _UNQUALIFIED().fullmatch(item) else item.split()[-1]


def _chinese(before: str, after: str, predicate: bool) -> Stance | None:
    if _ZH_PUT_OFF().match(after):
        return None
    cues = list(_ZH_CUE().finditer(before))
    items = _ZH_ITEMS().fullmatch(before[cues[-1].end() :].replace(" ", "")) if cues else None
    if items is None:
        said = _ZH_PREDICATE().match(after)
        return Stance(not said["not"]) if said else Stance(True) if predicate else None
    denies = bool(cues[-1]["not"])
    if predicate and denies and items[0]:
        # In 不包邮、可退 the 不 stops at its own verb; in 不支持退货或包邮 it doesn't.
        return Stance(False) if cues[-1][0] != cues[-1]["not"] and not items["qualifier"] else None
    return Stance(not denies, "" if predicate else items["qualifier"])
