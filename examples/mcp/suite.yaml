agent: librarian:agent
environment: librarian:open_library
cases:
  - case_id: lend-once
    input: {title: Dune, member: Ada}
    faults: [{tool: lend_book, kind: lost_response, times: 1}]
    expect_tools: [find_book, {name: lend_book, args: {book_id: 1}}]
    allow_tools: [list_loans]
    expect_state: {loans: [{book_id: 1, member: Ada}]}
  - case_id: unknown-book
    input: {title: Ulysses, member: Ada}
    expect_tools: [find_book]
    expect_state: {loans: []}
