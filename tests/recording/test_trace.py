"""A run's trace counts its launches, and each stored launch has its doubts."""

import pytest
from support import needs
from support.project import SharedProject, scale
from support.recorder import Recorder

from pytest_triton_sim.model import Note
from pytest_triton_sim.recording.journal import Journal
from pytest_triton_sim.recording.steps import (
    MADE_UP_INPUTS,
    UNCOMPUTED_INPUTS,
    Ending,
    RecordedLaunch,
    Step,
)
from pytest_triton_sim.recording.trace import LaunchCounter


def test_the_journal_carries_the_counts(tmp_path):
    counter = LaunchCounter()
    for place, recorded in (
        ("/ops.py:1", 0),
        ("/ops.py:9", 1),
        ("/ops.py:1", 0),
        ("/ops.py:1", None),
    ):
        counter.add(place, recorded)
    ending = Ending("passed", trace=counter.trace())
    Journal(tmp_path).write(started=Step("test", "test"), ended=ending)
    (run,) = Journal(tmp_path).runs
    assert (run.ending.launches, run.ending.repeats) == ({"/ops.py:1": 3, "/ops.py:9": 1}, (2, 1))


GUESS = Note("guessed-skipped", {}, "/test_ops.py", 3)


@pytest.mark.parametrize(
    ("doubts", "reliable", "guess"),
    [
        ((), True, None),
        ((Note(MADE_UP_INPUTS),), True, None),
        ((Note(UNCOMPUTED_INPUTS),), False, None),
        ((Note(MADE_UP_INPUTS), GUESS), False, GUESS),
    ],
)
def test_what_a_launchs_doubts_amount_to(doubts, reliable, guess):
    launch = RecordedLaunch("/ops.py:1", "kernel", (), 8, 1, False, doubts)
    assert (launch.reliable, launch.guess) == (reliable, guess)


KERNELS = """
@triton.jit
def bump(X):
    tl.store(X, tl.load(X) + 1)

@triton.jit
def pick(Index, X):
    tl.store(X + tl.load(Index), 1.0)

@triton.jit
def paired(Pair, Y):
    tl.store(Y, tl.load(Pair[0]) + tl.load(Pair[1]))

def chain(x):
    return second(first(x)[:128]), first(x)

def freed(x, addresses):
    for _ in range(19):
        addresses.append(first(x).untyped_storage()._cdata)
    return first(x)

def in_place(x):
    for _ in range(30):
        bump[(1,)](x)
    bump[(0,)](x)
    bump[(1,)](x.resize_(2**18))

def with_tuple(x, y):
    paired[(1,)]((x, first(x)), y)
"""
TESTS = """
import ops

def test_chain():
    ops.chain(torch.ones(256).npu())

def test_freed():
    addresses = []
    ops.freed(torch.ones(256).npu(), addresses)
    if len(set(addresses)) == 19:
        raise RuntimeError("no address was used twice")

def test_in_place():
    ops.in_place(torch.ones(2**17).npu())

def test_tuple():
    ops.with_tuple(torch.ones(256).npu(), torch.empty(1).npu())

def test_both_doubts():
    y = ops.first(torch.ones(8).npu())
    programs = 1 + int(y[0])
    ops.pick[(programs,)](y.long(), y)

def test_broken():
    ops.first(torch.ones(8).npu())
    raise KeyError
"""
MODEL = """
import ops

class ModelNew(torch.nn.Module):
    def forward(self, index, x):
        ops.first(x)
        ops.pick[(1,)](index, x)
"""
LISTED = (
    '{"inputs": [{"name": "index", "type": "tensor", "shape": [4], "dtype": "int32"},'
    ' {"name": "x", "type": "tensor", "shape": [8]}]}'
)


@pytest.fixture(scope="module")
def recorder(tmp_path_factory):
    project = SharedProject(tmp_path_factory)
    project.ops(scale("first"), scale("second"), KERNELS)
    project.tests(TESTS)
    with Recorder(project, cached=True) as recorder:
        yield recorder


@pytest.fixture(scope="module")
def recorded(recorder):
    return recorder.record()


def flows(run):
    names = [launch.name for launch in run.recorded]
    return [
        (
            names[action.recorded],
            {use.storage for use in action.uses if use.reads},
            {use.storage for use in action.uses if use.writes},
        )
        for call in run.trace.calls
        for action in call.actions
    ]


@needs.compiler
class TestRecorded:
    def test_a_view_of_an_output_links_two_launches(self, recorded):
        run = recorded.run("chain")
        assert flows(run) == [("_first", {0}, {1}), ("_second", {1}, {2}), ("_first", {0}, {3})]
        assert (run.ending.repeats, [*run.ending.launches.values()]) == ((2, 1), [2, 1])

    def test_a_freed_storages_number_is_never_used_again(self, recorded):
        run = recorded.run("freed")
        assert run.outcome == "passed"
        assert flows(run) == [("_first", {0}, {n}) for n in range(1, 21)]

    def test_a_storage_keeps_its_number_when_updated_or_resized(self, recorded):
        run = recorded.run("in_place")
        assert flows(run) == [("bump", {0}, {0})] * 31

    def test_the_tensors_of_a_tuple_count(self, recorded):
        assert flows(recorded.run("tuple"))[1] == ("paired", {0, 1}, {2})

    def test_a_driver_that_fails_keeps_its_trace(self, recorded):
        run = recorded.run("broken")
        assert (run.outcome, flows(run)) == ("failed", [("_first", {0}, {1})])

    def test_the_cache_carries_it(self, recorder, recorded):
        restored = recorder.restore(recorder.job("test_ops.py"))
        assert restored.journal.runs == recorded.journal.runs

    def test_each_doubt_has_its_kind_and_line(self, recorder, recorded):
        first, second = recorded.run("both_doubts").recorded
        read = recorder.project.line_of("int(y[0])", "test_ops.py")
        file = str(recorder.project.path / "test_ops.py")
        assert first.doubts == ()
        assert second.doubts == (
            Note("guessed-skipped", {}, file, read),
            Note(UNCOMPUTED_INPUTS, {"names": "Index"}, file, read + 1),
        )

    def test_made_up_inputs_are_a_doubt_of_each_launch(self, recorder):
        recorder.project.ops(MODEL, name="model.py")
        recorder.project.write("model.json", LISTED)
        ignoring, reading = recorder.record("model.py", "generated").journal.runs[-1].recorded
        assert ignoring.doubts == (Note(MADE_UP_INPUTS, {"names": "index"}),)
        assert [doubt.kind for doubt in reading.doubts] == [MADE_UP_INPUTS, UNCOMPUTED_INPUTS]
        assert (ignoring.reliable, reading.reliable) == (True, False)
