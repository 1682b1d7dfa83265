agent: with_pydantic_ai:answer
tools: {find_order: {writes: false}, refund_order: {writes: true}}
cases: [cases.yaml]
