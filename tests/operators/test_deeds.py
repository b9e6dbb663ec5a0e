"""What only the listed size does with its tensors is noticed. The launches are synthetic."""

import random

import pytest

from pytest_triton_sim.model import Action, Spot, Touched, Use
from pytest_triton_sim.recording.policy.deeds import deeds_of, shown_by
from pytest_triton_sim.recording.policy.shrinking import kept_size


def launch(line, verb, size, whole, **more):
    """A launch that touches `size` bytes of a tensor, with its count."""
    use = Use(0, (whole,), "int8", 1, 0, whole, whole, True, True, "X")
    count = Touched(verb, "X", None, whole, size, size is not None and size < whole)
    return Action("launch", "kernel", (use,), line=line), count._replace(**more)


def only_listed(listed, small):
    def deeds(launches):
        counts = iter([count] for _, count in launches)
        return deeds_of([action for action, _ in launches], lambda _: next(counts))

    done = {each for deed in deeds(small) for each in shown_by(deed)}
    return {deed.kind for deed in deeds(listed) if deed not in done}


@pytest.mark.parametrize("seed", range(20))
def test_launches_that_share_a_tensor_must_cover_it_together(seed):
    chance = random.Random(seed)
    lines = [chance.choice([1, 2]) for _ in range(chance.randint(2, 9))]
    small = [launch(line, "writes", 8, 8 * len(lines)) for line in lines]
    listed = [launch(line, "writes", 800, 800 * len(lines)) for line in lines]
    assert only_listed(listed, small) == set()
    cut = chance.randrange(len(lines))
    listed[cut] = launch(lines[cut], "writes", chance.randrange(800), 800 * len(lines))
    assert "only-listed-part-in-all" in only_listed(listed, small)


def test_a_whole_pass_does_not_hide_a_loop_of_launches_that_stops_short():
    small = [launch(1, "reads", 16, 16), *[launch(2, "reads", 8, 16)] * 2]
    listed = [launch(1, "reads", 64, 64), *[launch(2, "reads", 8, 64)] * 7]
    assert only_listed(listed, small) == {"only-listed-part-in-loop"}


def test_partial_results_that_are_written_and_never_read():
    small = [launch(1, "writes", 4, 64), launch(2, "reads", 16, 64)]
    listed = [launch(1, "writes", 32, 64), launch(2, "reads", 16, 64)]
    assert only_listed(listed, small) == {"only-listed-unread"}


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        ({"repeats": True}, "only-listed-repeats"),
        ({"spot": Spot(0, 3), "is_partial": True}, "only-listed-part"),
        ({"size": None}, "uncounted"),
    ],
)
def test_what_one_launch_does(change, kind):
    action, count = launch(1, "reads", 64, 64)
    listed = [(action, count._replace(**change))]
    assert only_listed(listed, [launch(1, "reads", 8, 8)]) == {kind}


def test_a_small_run_that_was_not_counted_shows_nothing():
    assert only_listed([launch(1, "reads", None, 64)], [launch(1, "reads", None, 8)]) == {
        "uncounted"
    }


@pytest.mark.parametrize(
    ("number", "kept"), [(1 / 4096, 4096), (4096 * 96, 4096 * 96), (96, None), (1 / 64, None)]
)
def test_a_listed_size_that_a_shrunk_launch_still_has(number, kept):
    assert kept_size([number], [(4096, 96)], ((4096, 64),)) == kept
