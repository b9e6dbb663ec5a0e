"""Decides whether a run passes. Nothing here reads or writes a file.

`obligations` judges each kernel, and `verdict` then judges the run. Against a baseline, `pairing`
finds each case's earlier counterpart, `comparison` says how its cycles moved, and `regressions`
says which moves fail. `merge`, `difference` and `accuracy` serve `triton-sim merge` and `compare`.
"""
