"""Runs drivers in child processes, to record the launches that they make. Read in this order:

1. `steps.py`, `trace.py`: a step is one run of one driver, and gives a trace and an ending.
2. `policy/`: every choice of what to run and to keep, as pure functions of those values.
3. `job.py`, `journal.py`: what the parent sends to a child process, and what comes back.
4. `recordings.py`, `supervise.py`: the parent, which records the files that the policy asks for.
   `cache.py` and `missing.py` spare it those that are unchanged, or bound to fail.
5. `child/`: a pytest that lists a file's tests, and runs the steps that the policy gives it.
6. `driver_runs.py`, `reasons.py`: the result, as launches for the runner or why there are none.
"""
