"""Sentences that state nothing as so: questions, offers, conditions, rules and admissions of not knowing."""

from stepcheck.text.page import pattern

_OPEN_QUESTION = pattern(
    r"\?|\b(?:if|whether|unless|provided that|as long as|in case|assuming|suppose|depending|polic(?:y|ies)"
    r"|typically|generally|usually|normally|in general|let me|let's|i'll|i will|need to)\b"
    r"|^\W*(?!comes)[a-z]{4,}s (?:with|without|that)\b|\b(?:orders|purchases) (?:over|above)\b|满 ?\d"
    r"|如果|假如|若|要是|是否(?![^，,:]{1,8}[:])|能否|有没有|吗|的话|除非|只有|只要|一旦|一般|通常|政策|规定|原则上"
)
_NOT_KNOWN = pattern(
    r"\b(?:unknown|unclear|uncertain|unspecified|unconfirmed|unsure|n/a|null"
    r"|(?:no|any|lacks?|lack of|missing) (?:\w+ )?(?:information|info|data|details?|mention|indication|record)"
    r"|(?:information|details?|data) (?:on|about|regarding)"
    r"|(?:not|n't|cannot|unable to) (?:\w+ ){0,2}?"
    r"(?:stated?|specif|mention|list|indicat|know|sure|clear|confirm|say|tell|disclos|verif|determin|find|think)\w*)"
    r"|(?:specified|mentioned|stated)\W*$"
    r"|未知|不详|不清楚|不确定|(?:未|没有?|无法|不能)(?:明确)?(?:说明|提及|提到|注明|标注|显示|确认|确定|查到)"
    r"|(?:未|没有|无).{0,12}(?:信息|数据|记录)"
)
_NOT_YET_SO = pattern(
    r"\b(?:would|could|might|may(?! \d)|should|must|will|won't|can(?!not|'t| enjoy)|wants?|wanted|wish\w*|prefer\w*"
    r"|hop\w+|when|whenever|once|please|asked|requested|maybe|perhaps|probably|used to|previously)\b|'ll\b|'d\b"
    r"|\b(?:to be|before|until|as soon as)\b[^,;]*$"
    r"|\b(?:(?:look|search|check)\w* for|(?:\w+n't|not|unable to) find|not true|none of)\b[^,;]*$"
    r"|^\W*(?:no|neither) \w+ (?:has|have|offers?|is|are)\b|(?:没有一|不是没|并非没)[^，,]*$"
    r"|可能|也许|或许|预计|将|会(?![员议])|想|希望|需要|建议"
    r"|请(?!放心|注意)|等到?|之前|原本|曾|帮您|为您(?!查)"
)


def is_hedged(sentence: str) -> bool:
    """Whether a `plain` sentence is a question, a condition or a general rule."""
    return bool(_OPEN_QUESTION().search(sentence))


def admits_not_knowing(words: str) -> bool:
    return bool(_NOT_KNOWN().search(words))


def leads_to_a_maybe(words: str) -> bool:
    """Whether what follows these words is wished, offered, past or still to come."""
    return bool(_NOT_YET_SO().search(words))
