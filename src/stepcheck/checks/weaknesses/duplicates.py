"""Cases that ask nearly the same thing in the same circumstances."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise

from stepcheck.model.case import Case
from stepcheck.model.values import as_text, identity
from stepcheck.text.page import HAN

_ALIKE = 0.7
_FEW = 8
_WORD = re.compile(rf"[{HAN}]|[^\W_{HAN}]+")
_CIRCUMSTANCES = ("faults", "mocks", "user", "metadata", "reference_evidence")
_OUTCOMES = ("expected_answer", "expect_output", "expect_state", "expect_tools")


def near_duplicates(cases: Sequence[Case]) -> list[list[str]]:
    """Groups of case ids. Another order number, fault or expected outcome makes another case."""
    comparable: defaultdict[Hashable, dict[str, set[str]]] = defaultdict(dict)
    for case in cases:
        if case.input is not None:
            words = _WORD.findall(unicodedata.normalize("NFKC", as_text(case.input)).casefold())
            numbers = frozenset(word for word in words if any(map(str.isdigit, word)))
            written = case.as_written()
            circumstances = identity([written.get(field) for field in (*_CIRCUMSTANCES, *_OUTCOMES)])
            comparable[numbers, circumstances][case.case_id] = {*words, *map(" ".join, pairwise(words))}
    return [group for terms in comparable.values() if len(terms) > 1 for group in _groups(terms) if len(group) > 1]


def _groups(terms: dict[str, set[str]]) -> Iterator[list[str]]:
    """A case is compared only with a few that share its rarest terms, so the work grows with the number of cases."""
    frequency = Counter(term for own in terms.values() for term in own)
    holders: defaultdict[str, list[str]] = defaultdict(list)
    groups: dict[str, list[str]] = {}
    for case_id, own in terms.items():
        rare = sorted((frequency[term], term) for term in own if frequency[term] > 1)[:_FEW]
        rivals = dict.fromkeys(other for _, term in rare for other in holders[term][-_FEW:])
        twin = next((other for other in rivals if _are_alike(own, terms[other])), None)
        groups.setdefault(twin or case_id, []).append(case_id)
        for _, term in () if twin else rare:
            holders[term].append(case_id)
    yield from groups.values()


def _are_alike(one: set[str], other: set[str]) -> bool:
    shared = len(one & other)
    return shared >= _ALIKE * (len(one) + len(other) - shared)
