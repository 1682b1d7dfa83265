"""Hearing of each OpenTelemetry span as it starts, without importing OpenTelemetry or taking its global provider.

A span processor would hear one provider only, and miss one that is passed to an instrumentor or made later. And the
global provider can be set just once, so setting it here would silence the user's own. So the two tracer classes are
hooked instead, when and if the agent imports them. Outside a trial, both behave as before.
"""

import sys
import warnings
from collections.abc import Callable
from functools import cache, partial, wraps
from importlib.machinery import ModuleSpec
from typing import Any

Hook = Callable[[Any], None]


def listen(on_start: Callable[[Any, Any], None], is_wanted: Callable[[], bool]) -> None:
    """`on_start` gets each span and its parent's context. With no provider, spans are made only if `is_wanted`."""
    hooks: dict[str, Hook] = {
        "opentelemetry.trace": partial(_hook_the_api, is_wanted),
        "opentelemetry.sdk.trace": partial(_hook_the_sdk, on_start),
    }
    for name in hooks.keys() & sys.modules.keys():
        hooks.pop(name)(sys.modules[name])
    if hooks:
        sys.meta_path.insert(0, _AfterImport(hooks))


def _hook_the_sdk(on_start: Callable[[Any, Any], None], sdk: Any) -> None:
    plain = sdk.Tracer.start_span

    @wraps(plain)
    def start_span(tracer: Any, *args: Any, **kwargs: Any) -> Any:
        span = plain(tracer, *args, **kwargs)
        on_start(span, getattr(span, "parent", None))
        return span

    sdk.Tracer.start_span = start_span


def _hook_the_api(is_wanted: Callable[[], bool], api: Any) -> None:
    """A tracer that was asked for before any provider was set is a proxy, which does nothing until one is."""

    def hooked(plain: Any) -> Any:
        @wraps(plain)
        def start(proxy: Any, *args: Any, **kwargs: Any) -> Any:
            unset = is_wanted() and isinstance(api.get_tracer_provider(), api.ProxyTracerProvider)
            if unset and (tracer := _own_tracer(getattr(proxy, "_instrumenting_module_name", "stepcheck"))):
                return getattr(tracer, plain.__name__)(*args, **kwargs)
            return plain(proxy, *args, **kwargs)

        return start

    api.ProxyTracer.start_span = hooked(api.ProxyTracer.start_span)
    api.ProxyTracer.start_as_current_span = hooked(api.ProxyTracer.start_as_current_span)


@cache
def _own_tracer(scope: str) -> Any:
    """It has no processor and no exporter, so its spans go nowhere else."""
    try:
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import SpanLimits, TracerProvider, sampling
    except ImportError:
        warnings.warn(f"the spans of {scope} are not recorded: pip install opentelemetry-sdk", stacklevel=1)
        return None
    # By default a span keeps 128 attributes, which a long conversation passes.
    limits = SpanLimits(max_span_attributes=SpanLimits.UNSET, max_span_attribute_length=SpanLimits.UNSET)
    provider = TracerProvider(sampling.ALWAYS_ON, Resource.get_empty(), shutdown_on_exit=False, span_limits=limits)
    return provider.get_tracer(scope)


class _AfterImport:
    """A finder that finds nothing itself, and runs a hook on a module once the module has been loaded."""

    def __init__(self, hooks: dict[str, Hook]) -> None:
        self._hooks = hooks

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in self._hooks:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader, self._hooks[name])  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, plain: Any, hook: Hook) -> None:
        self._plain, self._hook = plain, hook

    def __getattr__(self, name: str) -> Any:
        return getattr(self._plain, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._plain
        self._plain.exec_module(module)
        self._hook(module)
