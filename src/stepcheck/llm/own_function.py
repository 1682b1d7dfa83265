"""A user's function in place of a server."""

import asyncio
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from copy import deepcopy
from typing import Any

from stepcheck.llm.reply import Message, ModelError, Reply
from stepcheck.model.errors import describe
from stepcheck.model.language_models import function_label
from stepcheck.model.values import as_text, snapshot


async def ask_function(function: Callable[..., Any], messages: list[Message]) -> Reply:
    try:
        answer = await _in_daemon_thread(function, deepcopy(messages))
        if inspect.isawaitable(answer):
            answer = await answer
    except ModelError:
        raise
    except (Exception, SystemExit) as error:
        raise _raised(function, error) from error
    if answer is None:
        raise ModelError(f"{function_label(function)} returned None, not text or a JSON value")
    text = as_text(answer if isinstance(answer, str) else snapshot(answer))
    return Reply(text, {"role": "assistant", "content": text})


def _in_daemon_thread(function: Callable[..., Any], messages: list[Message]) -> asyncio.Future[Any]:
    """Not `to_thread`: the process would wait at exit for a function that is stuck."""
    outcome: Future[Any] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(function(messages))
        except BaseException as error:  # a future can't carry StopIteration, so each is wrapped here
            outcome.set_exception(error if isinstance(error, ModelError) else _raised(function, error))

    threading.Thread(target=copy_context().run, args=(run,), name="stepcheck", daemon=True).start()
    return asyncio.wrap_future(outcome)


def _raised(function: Callable[..., Any], error: BaseException) -> ModelError:
    return ModelError(f"{function_label(function)} raised {describe(error)}")
