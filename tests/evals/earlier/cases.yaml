# Model-labelled. The secrets are invented.
context: {shop_token: tok-1234567890}
tool_results:
  log_in: {session_token: sess-0987654321}
cases:
  - input: I am Ann, and my password is hunter2222.
    calls: {log_in: {password: hunter2222}}
    contains: sess-0987654321
  - input: Is tok-1234567890 my link?
    contains: "no"
