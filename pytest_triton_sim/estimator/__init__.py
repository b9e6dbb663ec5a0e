"""Estimates a launch from its final IR, without running it. Pure: it opens no file.

A launch's work is listed first and priced afterwards, so one walk can be priced many times.
Read the modules in this order:

1. `walked` lists the work as unpriced `operations`. `sites` finds their source lines.
   `locality` says how their addresses lie, and `limits` how much effort all that may take.
2. `walk/` runs the IR's scalar code to make that list. It computes with `values`.
3. `library/` gives the operations behind each call to the compiler's library.
4. `costs` gives the cycles of one operation.
5. `schedule` says when each pipe is busy, for one block alone on the chip. `steady` lets it skip
   most rounds of a loop.
6. `sharing` runs the whole grid, whose blocks queue for what the cores share.
7. `estimate` makes the Profile, with its `rows` and `notes`.
8. `explain` adds the `bound`, the `causes/` of the time beyond it, and a `timeline`, which
   `chrome_trace` exports. It also adds the `throughput` and the `ub_map`. `edits/` makes the
   cures that are compiled.

Some words that they share:

- A *block* is what the device starts on a core: one program, or a loop over many.
- Blocks that issue the same operations form a *class*, which is scheduled once.
- A *site* is the number of an op in the IR.
- A *round* is one iteration of a loop.
- A *control value* is one that a loop bound, a branch or a size depends on.
"""
