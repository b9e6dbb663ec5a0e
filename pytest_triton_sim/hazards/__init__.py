"""Finds the faults that a device would hit in a launch, from the account of its accesses.

A hazard must be shown: it has a program and an element. What is unknown gives none.

- `check.py` is the way in.
- `bounds.py`, `races.py` and `uninitialized.py` each have their rules.
- `trials.py` runs a suspect program on values, to see whether a result changes.
"""
