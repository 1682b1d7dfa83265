"""Where a model is served, and which key may be sent there."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from stepcheck.model.errors import InputError
from stepcheck.model.language_models import ModelSettings

_HOMES = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}
_NEEDS_KEY = re.compile(r"api\.(openai|anthropic|deepseek)\.com|dashscope[\w-]*\.aliyuncs\.com")


@dataclass(frozen=True)
class Endpoint:
    url: str = field(repr=False)
    key: str | None = field(repr=False)
    key_variable: str | None

    @property
    def shown(self) -> str:
        """Without the parts of an address that may hold a secret."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    def masked(self, text: str) -> str:
        for secret in (self.key, urlsplit(self.url).password):
            if secret:
                # A local server's stand-in key, such as "x", also occurs inside words.
                pattern = re.escape(secret) if len(secret) >= 8 else rf"(?<!\w){re.escape(secret)}(?!\w)"
                text = re.sub(pattern, "***", text)
        return text


def endpoint_of(settings: ModelSettings, place: str) -> Endpoint:
    prefix = settings.provider.upper()
    # As in the SDKs, the environment's address and key are a pair. A suite's own address gets only the key it names.
    usual = _root(os.environ.get(f"{prefix}_BASE_URL") or _HOMES[settings.provider], settings.provider)
    url = _root(settings.base_url, settings.provider) if settings.base_url else usual
    host = _host(url, f"{place}: {'base_url' if settings.base_url else f'{prefix}_BASE_URL'}")
    takes_usual_key = not settings.base_url or url == _HOMES[settings.provider]
    variable = settings.api_key_env or (f"{prefix}_API_KEY" if takes_usual_key else None)
    key = _key(variable, place) if variable else None
    if key is None and settings.api_key_env:
        raise InputError(f"{place}: api_key_env names {variable}, which is not set")
    if key is None and _NEEDS_KEY.fullmatch(host):
        remedy = f"Set {variable}, or name" if variable else "Name"
        raise InputError(f"{place}: {host} needs a key. {remedy} the variable that holds it in api_key_env.")
    return Endpoint(url, key, variable)


def _root(url: str, provider: str) -> str:
    """Without the route that the request adds, which people often paste too."""
    route = r"(/v1(/messages)?)?$" if provider == "anthropic" else r"/chat/completions$"
    return re.sub(route, "", url.strip().rstrip("/"))


def _host(url: str, place: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable():
            return parts.hostname
    except ValueError:
        pass
    raise InputError(f"{place} should be an address such as http://127.0.0.1:8000/v1")


def _key(variable: str, place: str) -> str | None:
    if variable not in os.environ and not re.fullmatch(r"[A-Z_][A-Z0-9_]*|[A-Za-z_]\w{0,23}", variable):
        raise InputError(f"{place}: api_key_env should be the name of an environment variable, not the key itself")
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{place}: {variable} holds a character that can't be part of a key")
    return key or None
