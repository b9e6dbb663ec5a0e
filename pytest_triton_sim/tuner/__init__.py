"""Searches a launch's tile sizes, grid and options on estimates, for the fastest of the same job.

`moves.py` says what to try, `search.py` tries it, `same_job.py` has each change interpreted by
`child.py`, and `tune.py` joins them and confirms the best with the real tool.
"""
