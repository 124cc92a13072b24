"""The agent loop.

`route`, `planning` and `replies` are pure: a `Situation` in, an `Outcome` out. `decide` and `execute` make
the model and tool calls between them, and `runtime` claims a step, runs it and commits.
"""
