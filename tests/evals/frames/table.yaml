- arguments:
    id: A
    n: 2
    ok: true
    x: null
  contains: .nan
  context: .nan
  id: 1
  input: Refund
  name: 1.0
  not_contains: .nan
  notes: a/b
  path: .nan
  tool: refund
  turns: .nan
- arguments: .nan
  contains:
  - it's
  - b
  context:
    vip: true
  id: 2
  input: "Caf\xE9?"
  name: .nan
  not_contains: .nan
  notes: .nan
  path:
  - A
  - B
  tool: .nan
  turns: .nan
- arguments: .nan
  contains: .nan
  context: .nan
  id: 3
  input: Bye
  name: 3.0
  not_contains: 89.0
  notes: .nan
  path: .nan
  tool: none
  turns: .nan
- arguments: .nan
  contains: .nan
  context: .nan
  id: 4
  input: .nan
  name: .nan
  not_contains: 4.5
  notes: .nan
  path: .nan
  tool: .nan
  turns:
  - Hi
  - agent: B
    input: Buy
