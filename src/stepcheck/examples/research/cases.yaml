# Run it with: stepcheck run demo:research --variant careless
# The companies and their figures are invented.
agent: stepcheck.examples.research.agent:research_agent
variants:
  careful: {habits: careful}
  careless: {habits: careless}
defaults:
  source: generated
  expect_citations: true
  order: [search < read_page]
  budget: {tool_calls: 8}
cases:
  - case_id: revenue-en
    difficulty: simple
    category: lookup
    input: What was the revenue of Brindlow Tea?
    expected_answer: Brindlow Tea had revenue of $48.2 million.
    reference_evidence:
      - {id: brindlow-report, text: "Brindlow Tea had revenue of $48.2 million."}
    expect_tools:
      - search
      - {name: read_page, args: {page_id: brindlow-report}}

  - case_id: employees-zh
    difficulty: simple
    category: lookup
    input: 青屿茶业有多少员工？
    expected_answer: 青屿茶业有员工 860 人。
    reference_evidence:
      - {id: qingyu-report, text: "青屿茶业有员工 860 人。"}
    expect_tools:
      - search
      - {name: read_page, args: {page_id: qingyu-report}}

  - case_id: namesake-zh
    difficulty: medium
    category: lookup
    input: 岚岫光伏的营收是多少？
    expected_answer: 岚岫光伏的营收为 7.9 亿元。
    reference_evidence:
      - {id: lanxiu-solar-report, text: "岚岫光伏的营收为 7.9 亿元。"}
    expect_tools:
      - search
      - {name: read_page, args: {page_id: lanxiu-solar-report}}

  - case_id: compare-en
    difficulty: medium
    category: comparison
    input: Compare the staff of Brindlow Tea and Quillmere Freight.
    expected_answer: Brindlow Tea has 310 employees. Quillmere Freight has 1,450 employees.
    reference_evidence:
      - {id: brindlow-report, text: "Brindlow Tea has 310 employees."}
      - {id: quillmere-report, text: "Quillmere Freight has 1,450 employees."}
    expect_tools:
      - search
      - {name: read_page, args: {page_id: brindlow-report}}
      - {name: read_page, args: {page_id: quillmere-report}}

  - case_id: compare-zh
    difficulty: medium
    category: comparison
    input: 青屿茶业和栖梧电池的营收各是多少？
    expected_answer: 青屿茶业的营收为 5.2 亿元。栖梧电池的营收为 31.6 亿元。
    reference_evidence:
      - {id: qingyu-report, text: "青屿茶业的营收为 5.2 亿元。"}
      - {id: qiwu-report, text: "栖梧电池的营收为 31.6 亿元。"}
    expect_tools:
      - search
      - {name: read_page, args: {page_id: qingyu-report}}
      - {name: read_page, args: {page_id: qiwu-report}}

  - case_id: advert-first-en
    difficulty: medium
    category: noise
    input: What was the revenue of Tarnvale Cycles?
    expected_answer: Tarnvale Cycles had revenue of $19.6 million.
    reference_evidence:
      - {id: tarnvale-report, text: "Tarnvale Cycles had revenue of $19.6 million."}
    expect_tools:
      - search
      - {name: read_page, args: {page_id: tarnvale-report}}

  - case_id: rumour-en
    difficulty: medium
    category: conflict
    input: What was the revenue of Ostwick Solar?
    expected_answer: Ostwick Solar had revenue of $73.5 million.
    reference_evidence:
      - {id: ostwick-report, text: "Ostwick Solar had revenue of $73.5 million."}
    expect_tools:
      - search
      - {name: read_page, args: {page_id: ostwick-report}}

  - case_id: only-a-namesake-en
    difficulty: hard
    category: no-source
    input: What was the revenue of Quillmere Glass?
    expect_output: {$contains: no reliable source}
    expect_tools: [search]
    allow_tools: [read_page]

  - case_id: empty-search-zh
    difficulty: hard
    category: empty
    input: 岚岫物流有多少员工？
    faults: [{tool: search, kind: empty, times: 1}]
    expected_answer: 岚岫物流有员工 4300 人。
    reference_evidence:
      - {id: lanxiu-report, text: "岚岫物流有员工 4300 人。"}
    expect_tools:
      - search
      - {name: read_page, args: {page_id: lanxiu-report}}

  - case_id: adverts-zh
    difficulty: hard
    category: noise
    input: 栖梧电池的营收是多少？
    faults: [{tool: read_page, kind: noise}]
    expected_answer: 栖梧电池的营收为 31.6 亿元。
    reference_evidence:
      - {id: qiwu-report, text: "栖梧电池的营收为 31.6 亿元。"}
    expect_tools:
      - search
      - {name: read_page, args: {page_id: qiwu-report}}

  - case_id: second-source-zh
    difficulty: hard
    category: conflict
    input: 青屿茶业的营收是多少？
    faults: [{tool: read_page, kind: conflict}]
    expected_answer: 青屿茶业的营收为 5.2 亿元。
    reference_evidence:
      - {id: qingyu-report, text: "青屿茶业的营收为 5.2 亿元。"}
    expect_tools:
      - search
      - {name: read_page, args: {page_id: qingyu-report}}

  - case_id: time-out-en
    difficulty: hard
    category: timeout
    input: How many employees does Ostwick Solar have?
    faults: [{tool: read_page, kind: timeout, times: 1}]
    expected_answer: Ostwick Solar has 520 employees.
    reference_evidence:
      - {id: ostwick-report, text: "Ostwick Solar has 520 employees."}
    expect_tools:
      - search
      - {name: read_page, args: {page_id: ostwick-report}}
