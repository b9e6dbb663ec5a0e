"""Finds kernels, local imports and candidate drivers in source text. Nothing is imported or run.

Read the folder in this order:

1. One file: `sources` reads it, and `analyser` (with `expressions`) turns it into an `outline`.
2. The project: `imports` keeps the outlines and links them, and `resolver` follows names.
3. Its kernels: `kernels` lists them, asking `jit` and `inlining`.
4. Their drivers: `drivers` ranks the files that `reach` finds, with `testnames`.

`marker` checks the `triton_sim` marker, and `parallel` speeds up step 1 for the command.
"""
