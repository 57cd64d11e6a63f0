arguments:
- id: A
  n: 2
  ok: true
  x: null
- .nan
- .nan
- .nan
contains:
- .nan
- - it's
  - b
- .nan
- .nan
context:
- .nan
- vip: true
- .nan
- .nan
id:
- 1
- 2
- 3
- 4
input:
- Refund
- "Caf\xE9?"
- Bye
- .nan
name:
- 1.0
- .nan
- 3.0
- .nan
not_contains:
- .nan
- .nan
- 89.0
- 4.5
notes:
- a/b
- .nan
- .nan
- .nan
path:
- .nan
- - A
  - B
- .nan
- .nan
tool:
- refund
- .nan
- none
- .nan
turns:
- .nan
- .nan
- .nan
- - Hi
  - agent: B
    input: Buy
