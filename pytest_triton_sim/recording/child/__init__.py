"""Runs the steps that the policy gives, in a driver's process. Start at `session.py`.

Each launch goes from `hooks.py` to the observer for the job's mode: `recorder.py`, `verifier.py`,
or `simulated.py` under msprof. Each of them adds it to the step's trace, by `tracing.py`.
`reads.py` notes what the process reads, for the cache.
"""
