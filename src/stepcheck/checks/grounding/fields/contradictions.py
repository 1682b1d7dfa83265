"""Checks a text against the fields of the structured evidence."""

import re
from collections.abc import Iterator

from stepcheck.checks.grounding.doubt import Doubt
from stepcheck.checks.grounding.evidence import Evidence
from stepcheck.checks.grounding.fields.leaves import containers


def contradicted_fields(text: str, evidence: Evidence) -> Iterator[Doubt]:
    for source in evidence.of_kind("reference", "result"):
        for _, node in containers(source.value):
            for key, value in node.items() if isinstance(node, dict) else ():
                phrase = re.escape(str(key).replace("_", " "))
                if value is False and (said := re.search(rf"(?<=\bis ){phrase}\b", text, re.IGNORECASE)):
                    yield Doubt(*said.span(), f"contradicts {key}: false in {source.name}")
