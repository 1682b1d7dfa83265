"""An ordinary MCP server over a SQLite file. It knows nothing of stepcheck."""

import sqlite3
import sys
from contextlib import closing

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel

server = MCPServer("library", instructions="Find a book before you lend it.", log_level="ERROR")


class Book(BaseModel):
    book_id: int
    title: str
    copies: int


def query(sql: str, *values: object) -> list[dict]:
    with closing(sqlite3.connect(sys.argv[1])) as database, database:
        database.row_factory = sqlite3.Row
        return [dict(row) for row in database.execute(sql, values)]


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def find_book(title: str) -> Book:
    """The book with this title."""
    for row in query("SELECT * FROM books WHERE title = ?", title):
        return Book(**row)
    raise ToolError(f"no such book: {title}")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def list_loans(member: str) -> list[int]:
    """The ids of the books that a member has on loan."""
    return [row["book_id"] for row in query("SELECT book_id FROM loans WHERE member = ?", member)]


@server.tool(annotations=ToolAnnotations(read_only_hint=False))
def lend_book(book_id: int, member: str) -> str:
    """Lend one copy to a member."""
    query("INSERT INTO loans VALUES (?, ?)", book_id, member)
    return "lent"


if __name__ == "__main__":
    server.run()
