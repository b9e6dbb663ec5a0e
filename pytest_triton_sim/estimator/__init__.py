"""Estimates a launch from its final IR, without running it. Pure: it opens no file.

Work is listed first and priced after, so one walk can be priced many times. Read in this order:

1. `walked`: lists a launch's work as unpriced `operations`. `sites` gives them their lines.
2. `walk/`: runs the IR's scalar code to do so, computing with `values`.
3. `library/`: the operations behind each call to the compiler's library.
4. `costs`: the cycles of one operation. `schedule`: when each pipe is busy with them, in one block
   alone on the chip. `steady` spares it most rounds of a loop.
5. `sharing`: the whole grid, whose blocks queue for what the cores share.
6. `estimate`: the result, with its `rows` and `notes`.
7. `explain`: adds the `bound`, the `causes/` of the time beyond it, and a `timeline`.
"""
