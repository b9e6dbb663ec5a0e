"""A run's trace has its launches in order, and each stored launch has its doubts."""

import random
from collections import Counter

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
from pytest_triton_sim.recording.trace import MAX_ENTRIES, Access, LaunchAction, TraceBuilder
from pytest_triton_sim.system import codec

COPY = (Access("X", may_read=True, may_write=False), Access("Y", may_read=False, may_write=True))
FIRST, SECOND = LaunchAction("/ops.py:1", 0, COPY), LaunchAction("/ops.py:9", 1, COPY)
NOT_STORED = LaunchAction("/ops.py:1", None, COPY)


def built(launches, **options):
    builder = TraceBuilder(**options)
    for action, identities in launches:
        builder.add(action, identities)
    return builder.build()


def drawn_launches(seed):
    draw = random.Random(seed)
    actions = draw.choices([FIRST, SECOND, NOT_STORED], k=40)
    launches = [(action, (draw.choice("ab"), draw.choice("bc"))) for action in actions]
    return [(FIRST, ("a", "b")), (SECOND, ("b", "c")), *launches]


def test_storages_are_numbered_as_they_appear():
    trace = built([(FIRST, (70, 30)), (SECOND, (30, 90)), (FIRST, (90, 70))])
    flows = [(launch.action, launch.reads, launch.writes) for launch in trace.in_order()]
    assert flows == [(FIRST, {0}, {1}), (SECOND, {1}, {2}), (FIRST, {2}, {0})]


@pytest.mark.parametrize("max_entries", [0, 1, 7, 100])
def test_the_counts_are_exact_and_the_order_is_true_as_far_as_it_goes(max_entries):
    for launches in map(drawn_launches, range(20)):
        trace = built(launches, max_entries=max_entries)
        actions = [action for action, _ in launches]
        assert trace.launches == Counter(action.place for action in actions)
        assert trace.repeats == (actions.count(FIRST), actions.count(SECOND))
        ordered = [(x.action, tuple("abc"[n] for n in x.storages)) for x in trace.in_order()]
        assert ordered == launches[: len(ordered)]
        assert trace.is_complete == (ordered == launches) == (max_entries == 100)


def test_repeats_on_the_same_storages_take_one_entry():
    trace = built([(FIRST, (1, 2))] * 50_000)
    assert (len(trace.entries), trace.is_complete, trace.repeats) == (1, True, (50_000,))


def test_a_long_loop_over_new_storages_stays_small():
    trace = built((FIRST, (n, n + 1)) for n in range(5 * MAX_ENTRIES))
    assert (trace.is_complete, trace.launches) == (False, {FIRST.place: 5 * MAX_ENTRIES})
    assert len(codec.dumps(trace)) < 30 * MAX_ENTRIES


def test_the_journal_carries_it(tmp_path):
    trace = built(drawn_launches(0), max_entries=7)
    Journal(tmp_path).write(started=Step("test", "test"), ended=Ending("passed", trace=trace))
    (run,) = Journal(tmp_path).runs
    assert run.trace == trace
    assert (run.ending.launches, run.ending.repeats) == (trace.launches, trace.repeats)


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
"""
TESTS = """
import ops

def test_chain():
    x = torch.ones(256).npu()
    ops.second(ops.first(x)[:128])
    ops.first(x)

def test_freed():
    x, addresses = torch.ones(256).npu(), []
    for _ in range(20):
        addresses.append(ops.first(x).untyped_storage()._cdata)
    if len(set(addresses)) == 20:
        raise RuntimeError("no address was used twice")

def test_in_place():
    x = torch.ones(2**17).npu()
    for _ in range(30):
        ops.bump[(1,)](x)
    ops.bump[(0,)](x)
    ops.bump[(1,)](x.resize_(2**18))

def test_tuple():
    x = torch.ones(256).npu()
    ops.paired[(1,)]((x, ops.first(x)), torch.empty(1).npu())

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
    return [(names[x.action.recorded], x.reads, x.writes) for x in run.trace.in_order()]


@needs.compiler
class TestRecorded:
    def test_a_view_of_an_output_links_two_launches(self, recorded):
        run = recorded.run("chain")
        assert flows(run) == [("_first", {0}, {1}), ("_second", {1}, {2}), ("_first", {0}, {3})]
        assert run.trace.actions[0].accesses == COPY
        assert (run.ending.repeats, [*run.ending.launches.values()]) == ((2, 1), [2, 1])

    def test_a_freed_storages_number_is_never_used_again(self, recorded):
        run = recorded.run("freed")
        assert run.outcome == "passed"
        assert flows(run) == [("_first", {0}, {n}) for n in range(1, 21)]

    def test_a_storage_keeps_its_number_when_updated_or_resized(self, recorded):
        run = recorded.run("in_place")
        assert flows(run) == [("bump", {0}, {0})] * 31
        assert [entry.times for entry in run.trace.entries] == [30, 1]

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
