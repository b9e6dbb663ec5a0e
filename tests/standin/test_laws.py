"""The stand-in tells the truth, whatever host code does and whatever its parts are called."""

import os
import random
import subprocess
import sys

import pytest
from support import host_programs as programs
from support import needs

pytestmark = needs.compiler

#: For a longer search, set this variable to a few thousand.
SEEDS = range(int(os.environ.get("HOST_PROGRAMS", 270)))
BODIES = [programs.draw_body(seed, programs.CARRIERS) for seed in SEEDS]
CHECKS = [programs.draw_body(seed, programs.CHECKS) for seed in SEEDS[:60]]


def renamed(seed, body):
    names = random.Random(seed).sample(programs.TELLING_NAMES, len(programs.TELLING_NAMES))
    return programs.source(body, names, comment="  # assert_close(x); print(x)")


def sizes(launches):
    return [size for size, _ in launches]


def trusted(launches):
    return [size for size, doubt in launches if not doubt]


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    """The launches of every program: true, on the stand-in, and there with other names."""

    def plain(bodies):
        return list(map(programs.source, bodies))

    def both(bodies):
        return plain(bodies) + [renamed(seed, body) for seed, body in enumerate(bodies)]

    return programs.run_all(
        tmp_path_factory.mktemp("programs"),
        true=("true", plain(BODIES + CHECKS)),
        operator=("operator", both(BODIES)),
        test=("test", both(CHECKS)),
    )


def side_by_side(bodies, true, on_standin):
    """For each program: its text, its true launches, the stand-in's, and those with other names."""
    texts, count = map("\n".join, bodies), len(bodies)
    results = zip(texts, true, on_standin[:count], on_standin[count:], strict=True)
    # A few chains of operators are invalid, as when one leaves too few rows for the next.
    valid = [each for each in results if "raised" not in sizes(each[1])]
    assert len(valid) > 0.99 * count
    return valid


def test_a_launch_is_true_or_in_doubt_whatever_the_names(found):
    results = side_by_side(BODIES, found["true"][: len(BODIES)], found["operator"])
    for text, truth, got, with_other_names in results:
        assert trusted(got) == sizes(truth)[: len(trusted(got))], text
        assert with_other_names == got, text
        if "kernel(" not in text:  # All of it can be computed.
            assert got == truth, text
    misled = [text for text, truth, got, _ in results if sizes(got) != sizes(truth)]
    assert len(misled) > len(results) / 6


def test_a_check_of_results_puts_no_launch_in_doubt_whatever_the_names(found):
    results = side_by_side(CHECKS, found["true"][len(BODIES) :], found["test"])
    for text, truth, got, with_other_names in results:
        assert got == with_other_names == truth, text


GARBAGE = """
import gc, types, torch
from pytest_triton_sim.standin import guesses, raw_access, taint, watch
watch.install(defers=True)
raw_access.install()

def show(box):
    taint.mark(x := torch.ones(4), "skipped")
    box.texts = str(x), guesses.doubt(), str(x)

for debug in (0, gc.DEBUG_SAVEALL):
    guesses.start()
    show(types.SimpleNamespace())
    gc.set_debug(debug)
    gc.collect()
print(guesses.doubt().line, [x for x in gc.garbage if isinstance(x, types.FrameType)])
"""


def test_following_a_guess_leaves_no_frame_of_torchs_to_the_collector():
    """Such a frame may hold a guard, which would reset torch's state amid an operator."""
    assert subprocess.check_output([sys.executable, "-c", GARBAGE], text=True) == "9 []\n"
