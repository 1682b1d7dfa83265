import asyncio
import subprocess
import sys

import pytest

from stepcheck.llm.reply import ModelError
from tests.llm.asking import HELLO, ask, ask_together, client_of


def as_async(function):
    async def awaited(messages):
        return function(messages)

    return awaited


@pytest.fixture(params=[lambda function: function, as_async], ids=["sync", "async"])
def kind(request):
    return request.param


@pytest.mark.parametrize(("value", "text"), [("Hi", "Hi"), ({"理由": False}, '{"理由": false}')])
def test_it_returns_text_or_a_json_value(kind, value, text):
    assert ask(client_of(function=kind(lambda messages: value))).text == text


def test_it_gets_its_own_copy_of_the_messages(kind):
    assert ask(client_of(function=kind(lambda messages: messages[0].pop("content")))).text == HELLO[0]["content"]


@pytest.mark.parametrize("error", [ValueError("a\nb"), SystemExit(1), TimeoutError(), asyncio.CancelledError()])
def test_whatever_it_raises_is_a_model_error(kind, error):
    def broken(messages):
        raise error

    with pytest.raises(ModelError, match=f"raised {type(error).__name__}[^\n]*$"):
        ask(client_of(function=kind(broken)))


def test_returning_nothing_is_an_error(kind):
    with pytest.raises(ModelError, match="returned None"):
        ask(client_of(function=kind(lambda messages: None)))


def test_it_is_bounded_on_one_loop_after_another():
    running = []

    async def counting(messages):
        running.append(1)
        await asyncio.sleep(0.01)
        count = len(running)
        running.pop()
        return count

    client = client_of(function=counting, concurrency=2)
    assert max(int(answer.text) for _ in range(2) for answer in ask_together(client, 8)) <= 2


STUCK = """
import asyncio, time
from stepcheck.llm.client import Client
from stepcheck.model.language_models import ModelSettings

async def blocking(messages): time.sleep(600)
async def waiting(messages): await asyncio.sleep(600)
async def fine(messages): return "fine"

for function, timeout in [(lambda messages: time.sleep(600), 0.1), (waiting, 0.1), (blocking, 0.1), (fine, 20)]:
    try:
        print(asyncio.run(Client(ModelSettings(function=function, timeout=timeout), "judge").ask([])).text)
    except Exception as error:
        print(error)
"""


def test_a_stuck_one_times_out_and_lets_the_process_end():
    ended = subprocess.run([sys.executable, "-c", STUCK], capture_output=True, text=True, timeout=60)
    assert (ended.stdout.count("no reply in 0.1 s"), ended.stdout.split()[-1], ended.stderr) == (3, "fine", "")
