"""Huawei's standard for an output, and the sizes to which inputs are shrunk."""

import math
import random

import pytest

from pytest_triton_sim.recording.policy.shrinking import smaller_sizes

torch = pytest.importorskip("torch")

from pytest_triton_sim.recording.child.generated.standard import find_mismatch  # noqa: E402


def kind(actual, expected, is_from_floats=True):
    mismatch = find_mismatch(actual, expected, is_from_floats)
    return mismatch and mismatch.kind


def with_errors(count, error, dtype=torch.float32):
    """A thousand ones, of which some are off, and the same without errors."""
    actual = torch.ones(1000, dtype=torch.float64)
    actual[:count] += error
    return actual.to(dtype), torch.ones(1000, dtype=dtype)


@pytest.mark.parametrize(
    ("count", "error", "dtype", "expected"),
    [
        (1000, 9e-4, torch.float32, None),
        (10, 9e-3, torch.float32, None),
        (11, 2e-3, torch.float32, "model-outliers"),
        (1, 2e-2, torch.float32, "model-far-off"),
        (1000, 3e-3, torch.float16, None),
        (1000, 6e-3, torch.float16, "model-outliers"),
        (1, 0.12, torch.float16, "model-far-off"),
        (1000, 2**-6, torch.bfloat16, None),
        (1, math.inf, torch.float32, "model-not-finite"),
        (1, math.nan, torch.bfloat16, "model-not-finite"),
    ],
)
def test_the_tolerances(count, error, dtype, expected):
    assert kind(*with_errors(count, error, dtype)) == expected


def test_nan_and_infinity_pass_in_the_same_places():
    special = torch.tensor([math.nan, math.inf, -math.inf, 1])
    assert (kind(special, special), kind(-special.abs(), special)) == (None, "model-not-finite")


def test_shapes_must_be_equal():
    assert kind(torch.ones(4, 1), torch.ones(4)) == "model-shape"


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_a_small_output_that_is_wrong_as_a_whole_does_not_pass(dtype):
    scores = torch.randn(4, 2**20, generator=torch.Generator().manual_seed(0)) / 4
    right = scores.softmax(1).to(dtype)
    assert kind(scores.double().softmax(1).to(dtype), right) is None
    assert kind(torch.zeros_like(right), right) == "model-whole"
    assert kind((3 * scores).softmax(1).to(dtype), right) == "model-whole"


def test_integers_may_be_one_off_only_if_they_come_from_floats_and_are_not_small():
    large, small = torch.arange(100, 200), torch.arange(100) % 2
    assert (kind(large + 1, large), kind(large + 2, large)) == (None, "model-unequal")
    assert kind(large + 1, large, is_from_floats=False) == "model-unequal"
    assert kind(1 - small, small) == kind(small == 0, small == 1) == "model-unequal"


def test_the_leading_axis_is_shrunk_first_and_all_axes_last():
    first, second, last = smaller_sizes([(4096, 1024), (1024,)], 16)
    assert (first, second, last) == (((4096, 256),), ((1024, 64),), ((1024, 512), (4096, 512)))


def test_a_shrunk_size_is_divided_by_the_same_small_tiles():
    draw = random.Random(0)
    for _ in range(300):
        size = draw.randrange(200, 3000) * 2 ** draw.randrange(6)
        (((old, new),),) = smaller_sizes([(size,)], draw.uniform(2, 3))
        assert old == size
        assert new <= size / 2
        assert all(new % tile == size % tile for tile in (2, 4, 8, 16))
