"""The shop's database, and the tools that an agent reaches it through."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import stepcheck

_SETUP = """
CREATE TABLE orders (order_id TEXT PRIMARY KEY, item TEXT, amount REAL, status TEXT, days_ago INTEGER, tracking TEXT);
CREATE TABLE refunds (refund_id INTEGER PRIMARY KEY, order_id TEXT, amount REAL, request_id TEXT UNIQUE);
CREATE TABLE policies (topic TEXT, language TEXT, text TEXT);
INSERT INTO orders VALUES
    ('6102', '保温杯', 76, 'delivered', 3, 'YT8830145'),
    ('6117', '落地灯', 239, 'delivered', 9, 'YT8830771'),
    ('6125', '帆布包', 45.5, 'shipped', 1, 'ZT5502918'),
    ('6138', '电饭煲', 399, 'delivered', 52, 'YT8811206'),
    ('6149', '投影仪', 2680, 'delivered', 6, 'JD7104433'),
    ('7204', 'desk fan', 34, 'delivered', 4, 'UP4471029'),
    ('7219', 'rain jacket', 129.9, 'delivered', 12, 'UP4471886'),
    ('7233', 'chess set', 58, 'shipped', 2, 'FX9023317'),
    ('7246', 'blender', 85, 'delivered', 71, 'UP4409152'),
    ('7258', 'road bike', 1450, 'delivered', 5, 'FX9021764');
INSERT INTO policies VALUES
    ('returns', 'zh', '签收后 30 天内可以申请退款。'),
    ('returns', 'en', 'You can ask for a refund within 30 days of delivery.'),
    ('shipping', 'zh', '订单满 99 元免运费。'),
    ('shipping', 'en', 'Shipping is free on orders of $49 or more.');
"""
RETURN_DAYS = 30
APPROVAL_ABOVE = 1000


class Shop:
    def __init__(self, database: sqlite3.Connection, manager_says: str) -> None:
        self.database = database
        self.manager_says = manager_says

    def rows(self, query: str, *values: object) -> list[dict[str, Any]]:
        return [dict(row) for row in self.database.execute(query, values)]

    def order(self, order_id: str) -> dict[str, Any]:
        refunded = "(SELECT total(amount) FROM refunds WHERE order_id = orders.order_id) AS refunded_amount"
        if found := self.rows(f"SELECT *, {refunded} FROM orders WHERE order_id = ?", order_id):
            return found[0]
        raise LookupError(f"no such order: {order_id}")

    def state(self) -> dict[str, Any]:
        """What `expect_state` is matched against."""
        return {"refunds": self.rows("SELECT order_id, amount FROM refunds ORDER BY refund_id")}


@contextmanager
def open_shop(case: stepcheck.Case) -> Iterator[Shop]:
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as database:
        database.row_factory = sqlite3.Row
        database.executescript(_SETUP)
        earlier = case.metadata.get("refunds", {})
        database.executemany("INSERT INTO refunds (order_id, amount) VALUES (?, ?)", earlier.items())
        yield Shop(database, case.metadata.get("manager", "approved"))


def _shop() -> Shop:
    shop: Shop = stepcheck.env()
    return shop


@stepcheck.tool(writes=False)
def query_order(order_id: str) -> dict[str, Any]:
    """Look up an order: its item, amount, status, tracking number, and how much of it has been paid back."""
    return _shop().order(order_id)


@stepcheck.tool(writes=False)
def verify_order(order_id: str) -> dict[str, Any]:
    """Check whether an order may be refunded. Call this before create_refund."""
    order = _shop().order(order_id)
    obstacle = (
        "already_refunded" if order["refunded_amount"] else "too_old" if order["days_ago"] > RETURN_DAYS else None
    )
    return {"order_id": order_id, "obstacle": obstacle, "needs_approval": order["amount"] > APPROVAL_ABOVE}


@stepcheck.tool(writes=True, idempotency_key="request_id")
def create_refund(order_id: str, amount: float, request_id: str | None = None) -> dict[str, Any]:
    """Pay an amount back. A second call with the same request_id pays nothing more."""
    shop = _shop()
    shop.order(order_id)
    add = "INSERT OR IGNORE INTO refunds (order_id, amount, request_id) VALUES (?, ?, ?)"
    with shop.database:
        shop.database.execute(add, (order_id, amount, request_id))
    return {"order_id": order_id, "amount": amount, "paid": True}


@stepcheck.tool(writes=False)
def search_policy(topic: str, language: str) -> list[dict[str, Any]]:
    """Find the shop's rules on a topic ("returns" or "shipping") in a language ("zh" or "en")."""
    return _shop().rows("SELECT topic, text FROM policies WHERE topic = ? AND language = ?", topic, language)


def manager_approves() -> bool:
    """The scripted manager's decision on a large refund, recorded as an approval step."""
    approved = _shop().manager_says == "approved"
    stepcheck.approval("approved" if approved else "rejected", tool="create_refund", wait_ms=42_000)
    return approved
