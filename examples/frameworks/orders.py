PROMPT = "Look an order up before you refund it. If a tool fails, try it once more."
TOTALS = {"5530": 88, "7712": 40}


def find_order(order_id: str) -> dict:
    """Look an order up."""
    return {"order_id": order_id, "total": TOTALS[order_id]}


def refund_order(order_id: str, amount: float) -> dict:
    """Refund an order."""
    return {"order_id": order_id, "refunded": amount}
