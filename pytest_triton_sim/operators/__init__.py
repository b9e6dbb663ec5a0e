"""Looks at an operator's steps together. Nothing here reads or writes a file.

1. `steps.py` gives launches and torch's operators one form, with their costs.
2. `dataflow.py` says which step's values each of the others reads, and which must be kept.
3. `bound.py` gives the least time for the whole.
4. `fusion.py` groups the steps that could be one kernel, and estimates that kernel.
5. `findings.py` turns those groups into `fusable` and `torch-work`.
"""
