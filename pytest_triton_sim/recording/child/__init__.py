"""Runs the steps that the policy gives, in a driver's process. Start at `session.py`.

Each launch goes from `hooks.py` to the observer for the job's mode: `recorder.py`, `verifier.py`,
or `simulated.py` under msprof. While recording, `calls/` traces the operators that launch it.
`reads.py` notes what the process reads, for the cache.
"""
