"""Column types that hold and order the same values in both databases."""

from sqlalchemy import BigInteger, Dialect, Integer, Text, TypeDecorator


class _Escaped(TypeDecorator[str]):
    """PostgreSQL's text can't hold NUL. This escape keeps texts in their order, and a prefix a prefix."""

    impl = Text(collation="C")
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace("\1", "\1\2").replace("\0", "\1\1")

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace("\1\1", "\0").replace("\1\2", "\1")


Name = Text().with_variant(_Escaped(), "postgresql")
"""An id or a name: any characters, ordered by code point whatever the database's language."""

Whole = Integer().with_variant(BigInteger(), "postgresql")
"""64 bits. SQLite numbers rows only in a column that is declared INTEGER."""
