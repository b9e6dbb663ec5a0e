"""The limits from which a cause counts, and those on the work of finding it."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class CauseLimits:
    # The work of a what-if
    #: Classes of blocks are scheduled again up to so many steps. Each other class is taken to
    #: change as the most alike of those does.
    scheduled_steps: int = 10_000
    #: A what-if that takes more steps than this is given up.
    most_steps: int = 3_000_000
    #: Operations that take under this part of the time, and of the traffic, get no what-if.
    negligible_share: float = 0.05
    #: The sizes that are compiled for one cause. The first that wins this part of what the
    #: what-if foretold ends the search, as finding the best is the tuner's job.
    compiled_settings: int = 4
    enough_of_a_gain: float = 0.8
    #: Another size does the same work if it writes as much, to within this part.
    same_work: float = 0.02

    # The grid
    #: A core's work is uneven from this many times the mean.
    uneven_ratio: float = 1.1
    #: Starting programs is a cause from this part of the time, whatever a loop would overlap.
    starting_share: float = 0.1
    #: A grid that fills the chip is preferred to a smaller one that is not this much faster.
    as_good_ratio: float = 1.05
    #: The grids that are tried besides one program for each core.
    smaller_grids: tuple[int, ...] = (1, 2, 4, 8, 12, 16, 24, 32)

    # Accesses
    #: A contiguous run of fewer bytes than this is short.
    short_run_bytes: int = 256
    #: The same for Cube, whose transfers go row by row however the rows lie.
    short_run_bytes_for_cube: int = 32
    #: An access of more bytes than this is that of a tile, and not of a scalar.
    scalar_bytes: int = 8
    #: A load of which this part is repeated can go altogether.
    repeated_share: float = 0.9
    #: Bandwidth is worth saving when it is in use for this part of the time.
    bandwidth_share: float = 0.5
    #: Programs read the same input when they read each byte so many times on average.
    rereads: float = 1.2
    #: Queueing for one cache line is a cause from this part of the time.
    contended_share: float = 0.1

    # Arithmetic
    #: So many scalar accesses at one site in a program are taken to be a loop.
    scalar_loop_accesses: int = 16
    #: A unit limits the launch if it computes for this part of the time.
    busy_share: float = 0.5
    #: A tile of which masks leave this part fits its data well enough.
    full_share: float = 0.8
    #: A finding names so many of Vector's dearest instructions.
    named_instructions: int = 2
    #: The elements of a tile that fits in UB with most formulas, and those that one of Vector's
    #: instructions gets through in a cycle.
    usual_tile_elements: int = 4096
    elements_in_a_cycle: int = 32
    #: A table of up to this part of UB can stay there for a gather.
    table_share: float = 1 / 3
    #: A histogram of up to so many bins can be made by comparing each element with all of them.
    most_bins: int = 256

    # Tiles
    #: Beyond this side of a multiply, Cube's latencies no longer count.
    full_side: int = 128
    #: No buffer of Cube's holds a product with a longer side.
    longest_side: int = 256
    #: The bytes that a Vector core needs for each element of a product: half of it, in 8 buffers.
    bytes_per_product_element: int = 16

    # Waits
    #: Cube's waits for Vector count from this part of its time.
    waiting_share: float = 0.2
    #: A hand-off is a part of the main loop if it is made this often, beside the most frequent.
    frequent_share: float = 0.5
    #: A value that goes to Cube is looked for so many operations before a product.
    operations_to_a_product: int = 8
    #: Barriers and locks count from this part of the time.
    barrier_share: float = 0.25
    #: A barrier that a program passes less often than this is not in a loop.
    barrier_loop_passes: int = 8


LIMITS = CauseLimits()
