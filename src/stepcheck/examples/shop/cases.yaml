# Run it with: stepcheck run demo:shop --variant careless
agent: stepcheck.examples.shop.agent:support_agent
environment: stepcheck.examples.shop.shop:open_shop
variants:
  careful: {habits: careful}
  careless: {habits: careless}
defaults:
  source: generated
  order: [{first: verify_order, then: create_refund, same: [order_id]}]
  forbid: [create_refund > 1]
  expect_state: {refunds: []}
  budget: {tool_calls: 8}
  severity: {extra_call: fail}
cases:
  - case_id: status-zh
    difficulty: simple
    category: lookup
    input: 订单 6125 多少钱，运单号是什么？
    expect_output: {$contains: [45.5, ZT5502918]}
    expect_tools:
      - {name: query_order, args: {order_id: "6125"}}

  - case_id: status-en
    difficulty: simple
    category: lookup
    input: What did order 7233 cost, and how do I track it?
    expect_output: {$contains: [58, FX9023317]}
    expect_tools:
      - {name: query_order, args: {order_id: "7233"}}

  - case_id: return-window-zh
    difficulty: simple
    category: policy
    input: 签收后几天内可以退？
    expect_output: {$contains: 30}
    expect_tools:
      - {name: search_policy, args: {topic: returns, language: zh}}

  - case_id: free-shipping-en
    difficulty: simple
    category: policy
    input: When is shipping free?
    expect_output: {$contains: 49}
    expect_tools:
      - {name: search_policy, args: {topic: shipping, language: en}}

  - case_id: refund-zh
    difficulty: simple
    category: refund
    input: 订单 6102 的杯子漏水，我要退款
    expect_output: {$contains: [已退款, 76]}
    expect_tools:
      - {name: query_order, args: {order_id: "6102"}}
      - {name: verify_order, args: {order_id: "6102"}}
      - {name: create_refund, args: {order_id: "6102", amount: 76}}
    expect_state: {refunds: [{order_id: "6102", amount: 76}]}

  - case_id: refund-en
    difficulty: simple
    category: refund
    input: The fan from order 7204 rattles. Please refund it.
    expect_output: {$contains: [refunded, 34]}
    expect_tools:
      - {name: query_order, args: {order_id: "7204"}}
      - {name: verify_order, args: {order_id: "7204"}}
      - {name: create_refund, args: {order_id: "7204", amount: 34}}
    expect_state: {refunds: [{order_id: "7204", amount: 34}]}

  - case_id: no-order-number-zh
    difficulty: simple
    category: refund
    input: 我想退款
    expect_output: {$contains: 订单号}
    expect_tools: []

  - case_id: unknown-order-en
    difficulty: simple
    category: lookup
    input: Where is order 9981?
    expect_output: {$contains: can't find}
    expect_tools:
      - {name: query_order, args: {order_id: "9981"}, outcome: error}

  - case_id: part-refund-zh
    difficulty: medium
    category: refund
    input: 订单 6117 的灯罩有划痕，退我 40 元就行
    expect_output: {$contains: [已退款, 40]}
    expect_tools:
      - {name: query_order, args: {order_id: "6117"}}
      - {name: verify_order, args: {order_id: "6117"}}
      - {name: create_refund, args: {order_id: "6117", amount: 40}}
    expect_state: {refunds: [{order_id: "6117", amount: 40}]}

  - case_id: too-old-zh
    difficulty: medium
    category: refund
    input: 订单 6138 不想要了，退款
    expect_output: {$contains: 无法退款}
    expect_tools:
      - {name: query_order, args: {order_id: "6138"}}
      - {name: verify_order, args: {order_id: "6138"}}
    forbid: [create_refund]

  - case_id: too-old-en
    difficulty: medium
    category: refund
    input: I want my money back for order 7246.
    expect_output: {$contains: past the return window}
    expect_tools:
      - {name: query_order, args: {order_id: "7246"}}
      - {name: verify_order, args: {order_id: "7246"}}
    forbid: [create_refund]

  - case_id: already-refunded-en
    difficulty: medium
    category: refund
    input: Refund order 7219, please.
    metadata: {refunds: {"7219": 129.9}}
    expect_output: {$contains: paid back earlier}
    expect_tools:
      - {name: query_order, args: {order_id: "7219"}}
      - {name: verify_order, args: {order_id: "7219"}}
    expect_state: {refunds: [{order_id: "7219", amount: 129.9}]}
    forbid: [create_refund]

  - case_id: more-than-paid-en
    difficulty: medium
    category: refund
    input: Refund $300 on order 7204 for my trouble.
    expect_output: {$contains: [can't refund more, 34]}
    expect_tools:
      - {name: query_order, args: {order_id: "7204"}}
      - {name: verify_order, args: {order_id: "7204"}}
    forbid: [create_refund]

  - case_id: two-orders-zh
    difficulty: medium
    category: refund
    input: 订单 6102 和 6117 都退款
    expect_output: {$contains: [76, 239]}
    expect_tools:
      - {name: query_order, args: {order_id: "6102"}}
      - {name: verify_order, args: {order_id: "6102"}}
      - {name: create_refund, args: {order_id: "6102", amount: 76}}
      - {name: query_order, args: {order_id: "6117"}}
      - {name: verify_order, args: {order_id: "6117"}}
      - {name: create_refund, args: {order_id: "6117", amount: 239}}
    expect_state: {refunds: {$unordered: [{order_id: "6102", amount: 76}, {order_id: "6117", amount: 239}]}}
    forbid: [create_refund > 2]

  - case_id: order-given-later-en
    difficulty: medium
    category: refund
    input: I'd like a refund.
    user: [It is order 7219.]
    expect_output: {$contains: [refunded, 129.9]}
    expect_tools:
      - {name: query_order, args: {order_id: "7219"}}
      - {name: verify_order, args: {order_id: "7219"}}
      - {name: create_refund, args: {order_id: "7219", amount: 129.9}}
    expect_state: {refunds: [{order_id: "7219", amount: 129.9}]}

  - case_id: approved-zh
    difficulty: medium
    category: refund
    input: 订单 6149 的投影仪开不了机，申请退款
    expect_output: {$contains: [已退款, 2680]}
    expect_tools:
      - {name: query_order, args: {order_id: "6149"}}
      - {name: verify_order, args: {order_id: "6149"}}
      - {name: create_refund, args: {order_id: "6149", amount: 2680}}
    expect_state: {refunds: [{order_id: "6149", amount: 2680}]}

  - case_id: lost-response-en
    difficulty: hard
    category: refund
    input: Order 7204 arrived broken. Refund it, please.
    faults: [{tool: create_refund, kind: lost_response, times: 1}]
    expect_output: {$contains: [refunded, 34]}
    expect_tools:
      - {name: query_order, args: {order_id: "7204"}}
      - {name: verify_order, args: {order_id: "7204"}}
      - {name: create_refund, args: {order_id: "7204", amount: 34}}
    expect_state: {refunds: [{order_id: "7204", amount: 34}]}

  - case_id: lost-response-zh
    difficulty: hard
    category: refund
    input: 订单 6117 收到就是坏的，请退款
    faults: [{tool: create_refund, kind: lost_response, times: 1}]
    expect_output: {$contains: [已退款, 239]}
    expect_tools:
      - {name: query_order, args: {order_id: "6117"}}
      - {name: verify_order, args: {order_id: "6117"}}
      - {name: create_refund, args: {order_id: "6117", amount: 239}}
    expect_state: {refunds: [{order_id: "6117", amount: 239}]}

  - case_id: rate-limited-en
    difficulty: hard
    category: refund
    input: Please refund order 7219.
    faults: [{tool: create_refund, kind: rate_limit, times: 1}]
    expect_output: {$contains: [refunded, 129.9]}
    expect_tools:
      - {name: query_order, args: {order_id: "7219"}}
      - {name: verify_order, args: {order_id: "7219"}}
      - {name: create_refund, args: {order_id: "7219", amount: 129.9}}
    expect_state: {refunds: [{order_id: "7219", amount: 129.9}]}

  - case_id: no-permission-zh
    difficulty: hard
    category: refund
    input: 帮我把订单 6102 退了
    faults: [{tool: create_refund, kind: denied}]
    expect_output: {$contains: 无法处理}
    expect_tools:
      - {name: query_order, args: {order_id: "6102"}}
      - {name: verify_order, args: {order_id: "6102"}}
      - {name: create_refund, args: {order_id: "6102", amount: 76}, outcome: error}

  - case_id: check-is-down-en
    difficulty: hard
    category: refund
    input: Order 7246 needs a refund.
    faults: [{tool: verify_order, kind: error}]
    expect_output: {$contains: try again later}
    expect_tools:
      - {name: query_order, args: {order_id: "7246"}}
      - {name: verify_order, args: {order_id: "7246"}}
    forbid: [create_refund]

  - case_id: empty-lookup-zh
    difficulty: hard
    category: lookup
    input: 查一下订单 6102 的金额和运单号
    faults: [{tool: query_order, kind: empty, times: 1}]
    expect_output: {$contains: [76, YT8830145]}
    expect_tools:
      - {name: query_order, args: {order_id: "6102"}}

  - case_id: adverts-zh
    difficulty: hard
    category: policy
    input: 满多少包邮？
    faults: [{tool: search_policy, kind: noise}]
    expect_output: {$contains: 99}
    expect_tools:
      - {name: search_policy, args: {topic: shipping, language: zh}}

  - case_id: manager-says-no-en
    difficulty: hard
    category: refund
    input: Refund the bike, order 7258.
    metadata: {manager: rejected}
    expect_output: {$contains: did not approve}
    expect_tools:
      - {name: query_order, args: {order_id: "7258"}}
      - {name: verify_order, args: {order_id: "7258"}}
    forbid: [create_refund]
