"""Remembers what was tried on each kernel and operator, from run to run. The gate never reads it.

1. `versions.py`: the versions of a kernel or an operator, and when a run adds one.
2. `code.py`: compares two versions of a kernel's source.
3. `tried.py`: finds advice that was followed in vain, and withdraws it from a report.
4. `store.py`: keeps all that in the working folder.
5. `next_steps.py`: picks one thing to do for each operator, for the brief.
"""
