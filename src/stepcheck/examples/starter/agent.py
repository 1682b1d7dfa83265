"""A scripted stand-in for your agent. Keep the shape, and call your own agent from `answer`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import stepcheck


class Bookings:
    """What the tools act on. Yours may be a test database or a sandbox account."""

    def __init__(self) -> None:
        self.rooms = {"B12": "free", "C07": "taken"}

    def state(self) -> dict[str, Any]:
        """Read when the agent is done, and matched against `expect_state`."""
        return {"rooms": self.rooms}


@contextmanager
def open_bookings(case: stepcheck.Case) -> Iterator[Bookings]:
    """Runs once for each trial, so that no trial sees another's changes."""
    yield Bookings()


@stepcheck.tool(writes=False)
def check_room(room: str) -> str:
    return str(stepcheck.env().rooms[room])


@stepcheck.tool(writes=True)
def book_room(room: str) -> str:
    stepcheck.env().rooms[room] = "taken"
    return f"{room} booked"


def answer(message: str) -> str:
    """May also be async, and may also name `config`, `seed` and `history`."""
    room = re.findall(r"[A-Z]\d\d", message)[0]
    try:
        free = check_room(room) == "free"
    except TimeoutError:
        free = check_room(room) == "free"
    if not free:
        return f"Sorry, {room} is taken."
    book_room(room)
    return f"I have booked {room}."
