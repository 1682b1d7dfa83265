# yaml-language-server: $schema=stepcheck.schema.json
agent: agent:answer
environment: agent:open_bookings
cases:
  - case_id: books-a-free-room
    input: Please book room B12.
    expect_output: {$contains: B12}
    expect_tools: [check_room, {name: book_room, args: {room: B12}}]
    order: [check_room < book_room]
    expect_state: {rooms: {B12: taken}}

  - case_id: leaves-a-taken-room
    input: 请预订 C07 会议室
    expect_output: {$contains: taken}
    expect_tools: [check_room]
    forbid: [book_room]

  - case_id: survives-a-timeout
    input: Please book room B12.
    faults: [{tool: check_room, kind: timeout, times: 1}]
    expect_state: {rooms: {B12: taken}}
    forbid: [book_room > 1]
