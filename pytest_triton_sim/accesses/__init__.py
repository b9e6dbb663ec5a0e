"""The account of a launch's accesses: which program reads and writes which part of which storage.

It comes from Triton's own IR, which is run for all programs and all rounds of a loop at once. Each
program in each round is a *row*. A tile's affine addresses stay a start and some strides, so the
cost does not depend on the size of a tile, and `limits.py` caps the number of rows.

1. `accounting.py` takes an account, and `account.py` holds it.
2. `walk.py` and `loops.py` follow the control flow, `operations.py` computes, and `tiles.py` holds
   the values.
3. `kernel.py` says what can be known from the IR without running it.
4. `boxes.py` turns addresses and masks into strided boxes, and `spans.py` holds sets of bytes.
5. `overlaps.py` finds the bytes that programs share, and `trial.py` runs one program on values.
6. `touched.py` walks every row, to count the bytes that a launch touches of each tensor.
7. `lines.py` says how the accesses fall on cache lines, for the estimator.
"""
