agent: with_langgraph:answer
tools: {find_order: {writes: false}, refund_order: {writes: true}}
cases: [cases.yaml]
