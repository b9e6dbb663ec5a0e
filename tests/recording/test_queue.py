"""The order of a test's variants, on plain values."""

import itertools
import random

import pytest

from pytest_triton_sim.discovery.limits import LIMITS
from pytest_triton_sim.recording.policy.queue import VariantQueue, in_order
from pytest_triton_sim.recording.policy.variants import Variant
from pytest_triton_sim.recording.steps import Ending, Step, StepRun


def grid(**values):
    """A variant for each combination of the parameters' values."""
    combinations = (dict(zip(values, c, strict=True)) for c in itertools.product(*values.values()))
    return [Variant(str(each), "test", "test", each, tuple(each)) for each in combinations]


def taken(variants, shapes="large"):
    return [variant.arguments for variant in in_order(variants, shapes)]


def taken_if(outcome_of, variants):
    """The sizes that are taken, if each ends as `outcome_of` says."""
    queue, sizes = VariantQueue(variants, "large"), []
    while variant := queue.take():
        sizes.append(variant.arguments["n"])
        queue.note(variant, StepRun(Step("id", "test"), [], Ending(outcome_of(sizes[-1]))))
    return sizes


LARGE_TEST = grid(
    rows=[1, 16, 512],
    n=[64, 128, 1000, 1024, 4096],
    dtype=["float16", "bfloat16", "float32"],
    causal=[False, True],
    groups=[1, 2],
)


def test_a_small_test_is_taken_whole():
    assert sorted(each["mode"] for each in taken(grid(mode="abcdefgh"))) == list("abcdefgh")
    assert len(taken(grid(n=[64, 128, 256, 512], dtype="ab"))) == 8


def test_of_a_large_test_the_largest_goes_first_and_each_flag_is_tried_at_that_size():
    chosen = taken(LARGE_TEST)
    assert LIMITS.whole_test_variants <= len(chosen) <= 12
    largest = [each for each in chosen if (each["rows"], each["n"]) == (512, 4096)]
    assert largest[0] is chosen[0]
    for name, count in (("dtype", 3), ("causal", 2), ("groups", 2)):
        assert len({each[name] for each in largest}) == count


def test_a_ragged_size_is_taken_however_many_flags_come_first():
    chosen = taken(grid(n=[256, 777, 1024, 2048], mode="abcdefghijkl"))
    assert {each["mode"] for each in chosen} == set("abcdefghijkl")
    assert 777 in [each["n"] for each in chosen]


def test_the_widest_row_is_taken_though_it_is_not_in_the_largest_variant():
    shapes = [(4096, 64 * n) for n in range(1, 20)] + [(2, 65536), (1, 64)]
    assert {"shape": (2, 65536)} in taken(grid(shape=shapes))


def test_all_goes_on_from_where_the_default_stops():
    default, everything = taken(LARGE_TEST), taken(LARGE_TEST, "all")
    assert (everything[: len(default)], len(everything)) == (default, len(LARGE_TEST))


def test_endless_flags_are_cut_off():
    assert len(taken(grid(model=[f"model {n}" for n in range(100)]))) == LIMITS.max_default_variants


@pytest.mark.parametrize("seed", range(5))
def test_the_order_in_which_a_test_lists_its_values_does_not_matter(seed):
    shuffled = random.Random(seed).sample(LARGE_TEST, len(LARGE_TEST))
    assert taken(shuffled) == taken(LARGE_TEST)


def test_a_skipped_variant_uses_up_no_place():
    sizes = taken_if(lambda n: "skipped" if n > 512 else "passed", grid(n=range(64, 1025, 64)))
    assert sorted(n for n in sizes if n <= 512) == list(range(64, 513, 64))


def test_after_a_timeout_it_goes_on_from_the_smallest_until_the_next_one():
    variants = grid(n=[64, 128, 256, 512, 1024])
    assert taken_if(lambda n: "timeout" if n > 128 else "passed", variants) == [1024, 64, 128, 256]
