"""Finds kernels, local imports and candidate drivers in source text. Nothing is imported or run.

Read the folder in this order:

1. One file: `sources` reads it, and `analyser` turns it into an `outline`, with the help of
   `definitions` and `expressions`.
2. The project: `imports` keeps the outlines and links them, and `resolver` follows names.
3. Its kernels: `kernels` lists them, asking `jit` and `inlining`.
4. Their drivers: `drivers` makes the plan. `reach` finds the code that leads to a kernel, `loading`
   and `helpers` what a file imports, and `driver_kinds` (with `testnames`) how it can be run.
   `ranking` orders the files. `marked_files` finds those with markers, and `task_files` the task
   of a generated operator. `limits` bounds the whole search, here and in `recording/`.

`marker` checks the `triton_sim` marker, and `parallel` speeds up step 1 for the command.
"""
