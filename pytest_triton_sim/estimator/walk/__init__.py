"""Runs the scalar and control side of the IR, and lists the operations that each block issues.

- `grid` chooses the blocks to walk, with the help of `features` and `sampling`.
- `blocks` runs one of them.
- `program` compiles each op to a closure. `control`, `loops`, `scalars`, `views` and `sync` each
  handle one kind of op.
- `machine` is the state that the closures share, and `dataflow` says which values they need.
- `addresses` is a second, shorter walk, which finds where the blocks read and write.
"""
