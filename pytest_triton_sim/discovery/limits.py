"""The limits of the search for drivers, which `drivers.py` begins and `recording/` carries out."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class SearchLimits:
    """How far the search goes. A variant's *cost* is the product of its integer arguments."""

    # Files.

    #: The files that are tried for one kernel. After these it needs a marker, not another try.
    max_files: int = 4
    #: The chain of names is followed for this many levels, counted from the one that gives enough
    #: files. A file further out may still rank higher, by its path.
    spare_levels: int = 4
    #: A variable that mentions more names than this is a table of a library's operators. Nearly
    #: every test uses such a table, so that says little about which kernel the test launches.
    table_names: int = 200
    #: If at most this many files lead to a kernel, it is affordable to search them all for the
    #: best size. Where there are more, the first that launches it will do.
    few_files: int = 3
    #: A kernel's first files are likely enough to launch it to be worth several variants of each
    #: test, and widening.
    likely_files: int = 2
    #: A test that is more names than this away from a kernel may well be about other kernels, so
    #: it is named in the reason why this one was not launched only on further evidence.
    max_blamed_distance: int = 4
    #: Nor is one named that is more than this further away than the nearest.
    spare_blamed_distance: int = 2
    #: After this many files have failed on one missing module, others that import it are not
    #: started. A single failure may be that file's own fault.
    files_missing_a_module: int = 3

    # The variants of one test.

    #: With small shapes, the case is the launch whose largest tensor is nearest this size. It
    #: shows a kernel's loops, and the simulator can still afford it.
    ideal_elements: int = 128 * 128
    #: With small shapes, the variants that may run while the launches are below the ideal size.
    #: A test whose arguments do not set the size would otherwise run whole.
    max_small_variants: int = 8
    #: The variants that may miss a kernel before the test is given up. Most tests that lead to a
    #: kernel by name never launch it.
    max_misses: int = 3
    #: The combinations of rank and axis that are tried for a kernel that is still not launched.
    #: It covers a reduction over each axis of tensors of up to four dimensions.
    max_forms: int = 12
    #: A variant that is tried in the hope of a launch may cost this many times the cheapest one.
    max_cost_ratio: int = 64
    #: A variant up to this cost is quick, whatever its ratio to the cheapest.
    always_affordable_cost: int = 2**22
    #: By default, so many variants of a test's queue run. That takes most tests whole.
    whole_test_variants: int = 8
    #: More run while a dtype, a flag or an edge of the sizes is untried, up to this number. A
    #: parameter that names models or holds objects can have hundreds of values.
    max_default_variants: int = 32
    #: The large variants that are tried in vain before smaller ones take their place. Each is slow.
    max_large_variants: int = 3
    #: With all shapes, the variants that run. Stacked parametrizations can make many thousands.
    max_all_variants: int = 512
    #: Skipped variants count against no other limit, but each takes a few milliseconds.
    max_skips: int = 200

    # Widening: running a test with longer rows than any of its variants has.

    #: The row lengths that are tried. Wrappers change kernels where a row no longer fits in UB,
    #: which is at one of these for most dtypes.
    widths: tuple[int, ...] = (4096, 8192, 16384)
    #: If a widened test finds a kernel wrong, it must pass at its width divided by one of these.
    narrower_by: tuple[int, ...] = (8, 2)
    #: An integer argument below this is more likely an axis or a flag than a size.
    smallest_size: int = 4
    #: A variant is not widened past this cost, as nobody has run the test at such a size.
    max_widened_cost: int = 2**24
    #: The elements that torch may process in a widened run. The widened argument may count a loop,
    #: so the work can grow much faster than the cost.
    max_widened_work: int = 2**29

    # Verifying.

    #: But for a test's smallest variant, none is interpreted whose largest tensor is above this.
    #: Its inputs and its reference alone would take many seconds.
    max_verified_elements: int = 2**25
    #: A test's larger variants are left out once this many have been too much work.
    max_costly_variants: int = 2
    #: They are also left out once its variants have taken this many of the interpreter's
    #: operations, which is about 20 seconds.
    max_test_operations: int = 1_000_000
    #: A `ModelNew` is shrunk until no tensor has more elements than this. Its `Model` may have to
    #: run several times, and once in float64.
    max_model_elements: int = 2**23
    #: It is first shrunk this many times further than that, which is quicker. The second figure
    #: is for when the first leaves out something that the listed size does.
    further_shrinking: tuple[int, int] = (8, 1)
    #: If its grid is as large as a device allows, that limit is shrunk too, to so many programs.
    shrunk_grid_limit: int = 3
    #: The sizes that are tried for one of its cases.
    max_shrunk_runs: int = 8
    #: So many passing variants are run with spoilt results, for one that then fails.
    max_spoilt_variants: int = 6
    #: A variant of more operations than this runs in other orders only if it covers something new.
    always_reordered_operations: int = 50_000

    # The launches of one run of a driver.

    #: The distinct launches of one kernel that are all stored and summed. Past it, only those are
    #: stored that compile differently or are the largest. A budget or a baseline lifts this limit.
    max_launches: int = 256
    #: The same for the simulator and a device, which take seconds or minutes for each.
    max_profiled_launches: int = 32
    #: The same, where each launch is stored with the values of all its tensors.
    max_launches_with_data: int = 4
    #: Launches that differ only in their values are told apart this many times. A loop over random
    #: indices would otherwise use up `max_launches`.
    max_value_sets: int = 4
    #: A driver that has made more launches than this is in a benchmark's or a training loop.
    long_loop_launches: int = 1000


LIMITS = SearchLimits()
