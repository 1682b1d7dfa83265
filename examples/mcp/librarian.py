"""A scripted agent that uses the library through MCP, and a fresh database for each of its trials."""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from mcp import Client, StdioServerParameters

import stepcheck

SERVER = [sys.executable, str(Path(__file__).with_name("library_server.py"))]
TABLES = """
    CREATE TABLE books (book_id INTEGER PRIMARY KEY, title TEXT, copies INTEGER);
    CREATE TABLE loans (book_id INTEGER, member TEXT);
    INSERT INTO books VALUES (1, 'Dune', 4), (2, 'Emma', 2);
"""


async def agent(request, *, trial):
    proxy = ["-m", "stepcheck", "mcp-proxy", "--trial", trial, "--", *SERVER, stepcheck.env().file]
    async with Client(StdioServerParameters(command=sys.executable, args=proxy)) as library:
        return await lend(library, request["title"], request["member"])


async def lend(library, title, member):
    found = await library.call_tool("find_book", {"title": title})
    if found.is_error:
        return f"I can't find {title}."
    book_id = found.structured_content["book_id"]
    lent = await library.call_tool("lend_book", {"book_id": book_id, "member": member})
    if lent.is_error:  # it may have gone through all the same
        loans = await library.call_tool("list_loans", {"member": member})
        if loans.is_error or book_id not in loans.structured_content["result"]:
            return f"Sorry, I couldn't lend you {title}."
    return f"{title} is yours."


class Library:
    def __init__(self, file):
        self.file = str(file)
        with closing(sqlite3.connect(file)) as database:
            database.executescript(TABLES)

    def state(self):
        with closing(sqlite3.connect(self.file)) as database:
            database.row_factory = sqlite3.Row
            return {"loans": [dict(row) for row in database.execute("SELECT * FROM loans")]}


def open_library():
    with TemporaryDirectory() as folder:
        yield Library(Path(folder, "library.db"))
