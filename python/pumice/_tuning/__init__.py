"""The tuner's loop. lib/Tuning has its parts that need the IR: keys, candidates and trial modules.

`tune` starts a `job` for each kind of device, which has three phases:

1. `whole` compiles and profiles the model, to find its distinct dispatches and their times.
2. `search` chooses the next candidate, `trials` checks and times it, and `records` saves that.
3. `whole` times the winners again inside the model, and withdraws those that do not hold up.

`applying` is the part that `compile(tuning=...)` uses.
"""
