case_id: refund
input: Please refund order 5530.
expect_tools: [find_order, {name: refund_order, args: {order_id: "5530", amount: 88}}]
order: [find_order < refund_order]
