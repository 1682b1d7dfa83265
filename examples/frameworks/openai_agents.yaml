agent: with_openai_agents:answer
tools: {find_order: {writes: false}, refund_order: {writes: true}}
cases: [cases.yaml]
