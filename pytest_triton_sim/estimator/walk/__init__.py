"""Runs the scalar and control side of the IR, and lists the operations that each block issues.

`grid` picks the blocks, with `features` and `sampling`. `program` makes a closure of each op, with
`control`, `loops`, `scalars`, `views` and `sync`. They share a `machine`, and ask `dataflow`.
`addresses` is a second, shorter walk, for where the blocks read and write.
"""
