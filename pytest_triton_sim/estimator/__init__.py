"""Estimates a launch from its final IR, without running it. Pure: it opens no file.

Work is listed first and priced after, so one walk can be priced many times. Read in this order:

1. `estimate`: the two entry points, `walk_launch` and `estimate`.
2. `operations`: the unpriced work that passes from the first to the second.
3. `walk/`: runs the IR's scalar code to list it, computing with `values`.
4. `library/`: the operations behind each call to the compiler's library.
5. `costs`: the cycles of one operation. `schedule`: when each pipe is busy with them, in one block
   alone on the chip. `steady` spares it most rounds of a loop.
6. `sharing`: the whole grid, whose blocks queue for what the cores share.
7. `rows` and `notes`: the result, and the caveats on it.
"""
