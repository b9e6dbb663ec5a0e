"""Which changes are flagged for doing less. The cases are synthetic."""

from dataclasses import replace

import pytest
from support.synthetic import case

from pytest_triton_sim.gate.flags import find_flags
from pytest_triton_sim.model import Driver, Footprint, TensorInfo, Verification, Work


def moving(launches=1, itemsize=4, **tensors):
    """A case that reads and writes so many of each tensor's elements: (all, read, written)."""
    moved = {name: Footprint(*(n * itemsize for n in each)) for name, each in tensors.items()}
    return replace(
        case(1000),
        driver=Driver("test_op.py::test_op", "test"),
        launches=launches,
        spent=None,
        tensors={name: TensorInfo(each[:1], "float32") for name, each in tensors.items()},
        work=Work(0, 0, 0, 0, 0, 0, None, 1, 1, 1, footprints=moved),
    )


X, Y = (800, 800, 0), (800, 0, 800)


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        (moving(X=X, Y=Y), []),
        (moving(source=X, target=Y), []),
        (moving(target=Y, source=X), []),
        (moving(itemsize=2, X=X, Y=Y), []),
        (moving(8, X=(100, 100, 0), Y=(100, 0, 100)), []),
        (moving(4, X=(100, 100, 0), Y=(100, 0, 100)), ["reads-less", "writes-less"]),
        (moving(X=(800, 792, 0), Y=Y), ["reads-less"]),
        (moving(Y=Y), ["reads-less"]),
    ],
)
def test_only_less_of_a_tensor_is_flagged(after, expected):
    assert [flag.kind for flag in find_flags(moving(X=X, Y=Y), after)] == expected


def test_a_round_trip_through_scratch_may_go():
    assert find_flags(moving(X=X, T=(800, 800, 800), Y=Y), moving(X=X, Y=Y)) == ()


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (True, True, []),
        (None, None, []),
        (True, None, ["no-longer-verified"]),
        (None, False, ["wrong-results"]),
    ],
)
def test_a_lost_verification_is_flagged(before, after, expected):
    old, new = (
        replace(case(1000), verified=each, verification=Verification("test_op", "why"))
        for each in (before, after)
    )
    assert [flag.kind for flag in find_flags(old, new)] == expected
