"""How much effort the estimator spends on one launch."""

from __future__ import annotations

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class WalkLimits:
    """The budgets and sample sizes of an estimate.

    Effort is counted in steps and not in seconds, so that a busy machine gives the same estimate.
    A step is one op of the IR that is run, or one instruction that is scheduled. Other defaults
    would move estimates, and so need a new `backends.offline.MODEL`.
    """

    #: A launch that takes more is refused, as its loop may never end.
    most_steps: int = 10_000_000

    # The blocks of a grid.
    #: All blocks are walked if that takes no more than this. A sample gets the same budget.
    cheap_grid_steps: int = 150_000
    #: Past this, no further block is walked, however much it differs. The nearest stands for it.
    most_grid_steps: int = 1_500_000
    #: Replaces both budgets where control values pass through UB. Only a full walk can then find a
    #: block that the data makes much slower than the rest.
    grid_steps_for_data: int = 4_000_000
    #: The most blocks in a sample. Each may need a schedule of its own.
    most_sampled_blocks: int = 256
    #: The fewest samples along the innermost axis, where neighbouring blocks differ most often.
    fewest_inner_samples: int = 6
    #: The fewest along each other axis: both ends and two between. The axes' samples multiply.
    fewest_outer_samples: int = 4
    #: Where cores loop over the grid, each class of program is walked again for each turn of its
    #: buffers, if all classes together take no more than this. Longer ones gain little by overlap.
    rotating_program_steps: int = 50_000

    # The distance between two blocks. A distance of d is a ratio of about e^d in their work.
    #: Once every block is this near to a walked one, only the cheap budget is spent on more.
    near_distance: float = 0.15
    #: If a block is farther than this from every walked one, the estimate is not reliable.
    far_distance: float = 0.5
    #: The whole range of a loaded value counts as this far, as it may matter in later rounds. Its
    #: extremes are then walked, but after the blocks that plainly differ.
    data_distance: float = 0.2

    # The rounds of a loop, which are taken in groups of one or a few.
    #: A loop of up to this many groups is walked in full, as a summary would save nothing.
    short_loop_groups: int = 5
    #: A loop whose rounds may differ is walked in full if that takes no more than this.
    cheap_loop_steps: int = 60_000
    #: Replaces that budget where a summary would skip recorded data, and so be unreliable.
    loop_steps_for_data: int = 1_000_000
    #: After this many such budgets, all further loops are summarised, or nested ones would add up.
    most_loop_budgets: int = 4
    #: The groups that are sampled from a summarised loop whose rounds may differ.
    loop_samples: int = 12
    #: A loop whose signals differ between rounds is summarised if more groups than this are left.
    #: Cube and Vector must decide alike for their signals to pair up, so steps cannot decide it.
    coupled_loop_groups: int = 12

    # The second walk, which looks only for overruns and repeated loads.
    #: It stops here, even inside a block, and keeps what it has found.
    most_address_steps: int = 150_000
    #: It begins no further block past this, as overruns show in the first few that it tries.
    address_steps: int = 8_000
    #: Replaces that budget in a small grid. Its programs take tiles in turn, so any of them may
    #: have the last tile.
    small_grid_address_steps: int = 40_000
    #: The blocks that it spreads evenly over the grid. A grid of no more than these is small.
    address_blocks: int = 64
    #: These replace `cheap_loop_steps`, `loop_steps_for_data` and `loop_samples`. They are low
    #: because a tile runs over in a loop's first or last round, which every sample includes.
    address_loop_steps: int = 300
    address_loop_steps_for_data: int = 50_000
    address_loop_samples: int = 4

    # The schedule.
    #: The most rounds after which a loop's timing may repeat. A loop that has not settled in twice
    #: as many is taken to go on at its pace so far.
    longest_period: int = 8

    # The timeline.
    #: The programs that it shows. Later ones mostly look the same.
    timeline_programs: int = 3
    #: The instructions that it shows, which keeps its file small.
    timeline_slices: int = 4000

    #: The tiles that the map of UB lists. An unrolled loop may have hundreds.
    ub_buffers: int = 32

    def for_addresses(self) -> WalkLimits:
        """The limits under which the second walk runs."""
        return replace(
            self,
            most_steps=self.most_address_steps,
            cheap_loop_steps=self.address_loop_steps,
            loop_steps_for_data=self.address_loop_steps_for_data,
            loop_samples=self.address_loop_samples,
        )


DEFAULT_LIMITS = WalkLimits()
