"""What a server's error means: a parameter to change, a prompt too long, or no use in going on."""

import re
from typing import Any, NamedTuple

from stepcheck.model.values import as_text, from_text

_SPENT = re.compile(
    r"insufficient[_ ](quota|balance|credit)|credit balance is too low|arrearage|billing_(hard_limit|not_active|error)"
    r"|reached your specified .{0,20}usage limits"
)
_BAD_KEY = re.compile(r"invalid_api_key|api key not valid")
_NO_MODEL = re.compile(r"model_not_found|model (\S+ )?(does not exist|not exist|not found)|(invalid|unknown) model\b")
_TOO_LONG = re.compile(
    r"context_length_exceeded|maximum (context|model) length|(prompt|input) is too long|range of input length"
    r"|exceed.{0,40}context[_ ](size|length|window|limit)|input token count.{0,30}exceeds|request_too_large"
)
_UNWANTED = re.compile(
    r"(un|not |n't )support|deprecated|unknown|unrecognized|unexpected|not (permitted|allowed)|extra|only|cannot"
    r"|can't|instead|restricted"
)
_FORMAT = re.compile(r"response[_ ]format|json[_ ](schema|object|mode)|structured output|grammar|guided")
_OPTIONAL = ("temperature", "top_p", "enable_thinking")


class Refusal(NamedTuple):
    status: int
    message: str
    clues: str
    """The message with the error's code, type and parameter, in lower case."""

    @property
    def spent(self) -> bool:
        return self.status == 402 or bool(_SPENT.search(self.clues))

    @property
    def bad_key(self) -> bool:
        return self.status in (401, 403) or bool(_BAD_KEY.search(self.clues))

    @property
    def no_model(self) -> bool:
        return self.status == 404 or (self.status in (400, 422) and bool(_NO_MODEL.search(self.clues)))

    @property
    def too_long(self) -> bool:
        return self.status == 413 or bool(_TOO_LONG.search(self.clues))

    @property
    def final(self) -> bool:
        """Sending the same request again can't help."""
        return self.spent or self.bad_key or self.no_model or self.too_long


def read_refusal(status: int, text: str) -> Refusal:
    error = from_text(text)
    if isinstance(error, list) and error:
        error = error[0]
    if isinstance(error, dict):
        error = error.get("error") or error.get("detail") or error
    if isinstance(error, list):
        error = "; ".join(f"{item.get('loc')}: {item.get('msg')}" for item in error if isinstance(item, dict))
    details = error if isinstance(error, dict) else {"message": error}
    message = as_text(details.get("message", details))
    # A validation error may echo the request, whose words say nothing of what was refused.
    said = re.split(r"""['"]input['"]: ?[{\[]""", message)[0]
    clues = " ".join([said, *(str(details.get(name) or "") for name in ("code", "type", "param"))])
    return Refusal(status, message, clues.lower())


def lessons_from(refusal: Refusal, sent: dict[str, Any]) -> set[str]:
    """What to do differently. It depends on the request that was refused, not on what others have learnt since."""
    if refusal.status not in (400, 422, 500, 501) or refusal.final:
        return set()
    clues = refusal.clues
    if re.search(r"word \W?json", clues):
        return {"say json"}
    if "enable_thinking" in clues and "false" in clues and sent.get("enable_thinking") is not False:
        return {"thinking off"}
    lessons = set()
    if _UNWANTED.search(clues):
        lessons |= {f"no {name}" for name in _OPTIONAL if name in sent and name in clues}
        if "max_tokens" in sent and "max_tokens" in clues:
            lessons.add("max_completion_tokens")
    if "seed" in sent and re.search(r"\bseed\b", clues):
        lessons.add("no seed")
    if isinstance(form := sent.get("response_format"), dict) and _FORMAT.search(clues):
        lessons.add(f"no {form.get('type')}")
    if "output_config" in sent and re.search(r"output[_ ](config|format)|structured output|schema", clues):
        lessons.add("no json_schema")
    return lessons
