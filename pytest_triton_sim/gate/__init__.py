"""Decides whether a run passes. Nothing here reads or writes a file.

`obligations` judges each kernel, and `verdict` then judges the run. Against a baseline, `pairing`
finds each case's earlier counterpart, `comparison` says how its cycles moved, and `regressions`
says which moves fail. `rejections` finds what no longer compiles, `replacements` holds new kernels
to vanished ones, and `allowances` reads what the user accepts. `merge`, `difference` and `accuracy`
serve `triton-sim merge` and `compare`.
"""
