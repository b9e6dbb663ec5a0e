"""Runs the steps that the policy gives, in a driver's process. Start at `session.py`.

Each launch goes from `hooks.py` to an observer: `recorder.py`, or `simulated.py` under msprof.
`reads.py` notes what the process reads, for the cache.
"""
