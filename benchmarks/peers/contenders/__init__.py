"""Each module's `build(workload)` gives a function, plain or async, from a question to the answer's text.

Agents, clients and the history in the framework's own message type are made once, outside the timing.
A streamed answer is joined from its pieces as they come. The server's address is in OPENAI_BASE_URL.

`build_guarded` does the same with two guards, a gate and tracing. `build_stored` gives a function that stores
the history under an id, in the shape that real turns would have left, and returns such a function for it.
"""
