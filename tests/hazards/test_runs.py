"""Hazards in a whole run: from the recording to the gate."""

import pytest
from support import needs
from support.project import SharedProject

pytestmark = needs.compiler

OPS = """
@triton.jit
def _sum_up(X, Total):
    tl.atomic_add(Total + tl.arange(0, 64), tl.load(X + tl.program_id(0) * 64 + tl.arange(0, 64)))

@triton.jit
def _fill(W):
    tl.store(W + tl.program_id(0) * 64 + tl.arange(0, 64), 1.0)

@triton.jit
def _copy(W, Y):
    at = tl.program_id(0) * 64 + tl.arange(0, 64)
    tl.store(Y + at, tl.load(W + at))

@triton.jit
def _double(X, Y, n):
    at = tl.program_id(0) * 64 + tl.arange(0, 64)
    tl.store(Y + at, tl.load(X + at, mask=at < n) * 2)  # unmasked

@triton.autotune([triton.Config({"TILE": n}) for n in (4096, 3)], key=[])
@triton.jit
def _tuned(Y, TILE: tl.constexpr):
    tl.store(Y + tl.program_id(0) * TILE + tl.arange(0, TILE), 1.0)

@triton.jit
def _delay(X, Y, lag):
    at = tl.arange(0, 4096)
    tl.store(Y + at, tl.load(X + at - lag, mask=at - lag >= 0, other=0.0))

@triton.jit
def _count(Y, COUNT: tl.constexpr, TILE: tl.constexpr):
    tl.store(Y + tl.arange(0, TILE), 1.0, mask=tl.arange(0, TILE) < COUNT)

@triton.jit
def _padded(Y, n, TILE: tl.constexpr):
    tl.store(Y + tl.arange(0, TILE), 1.0, mask=tl.arange(0, TILE) < n)
"""
TESTS = """
import triton
from ops import _copy, _count, _delay, _double, _fill, _padded, _sum_up, _tuned

WORKSPACE = torch.empty(256, device="npu")
FILLS = {
    "zero_": lambda w: w.zero_(),
    "slices": lambda w: (w[:100].fill_(1), w[100:].copy_(torch.ones(156))),
    "out": lambda w: torch.add(torch.ones(256), 1, out=w),
    "index": lambda w: w.index_fill_(0, torch.arange(256), 1),
    "numpy": lambda w: w.numpy().fill(1),
    "kernel": lambda w: _fill[(4,)](w),
    "both": lambda w: (_fill[(3,)](w), w[192:].zero_()),
    "pieces": lambda w: [w[n : n + 2].zero_() for n in range(0, 256, 2)],
    "nothing": id,
    "short slice": lambda w: w[:100].zero_(),
    "short kernel": lambda w: _fill[(3,)](w),
}

def test_sum():
    total = torch.empty(64, device="npu")  # never set
    _sum_up[(4,)](torch.ones(256).npu(), total)

@pytest.mark.parametrize("fill", [*FILLS, "fixture"])
def test_copy(fill):
    w = WORKSPACE if fill == "fixture" else torch.empty(256, device="npu")
    FILLS.get(fill, id)(w)
    _copy[(4,)](w, y := torch.empty(256, device="npu"))
    assert y.sum() >= 0

def test_only_for_its_time():
    _copy[(4,)](torch.empty(256, device="npu"), torch.empty(256, device="npu"))

class Layer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(256).npu())

    def forward(self):
        _copy[(4,)](torch.empty(256, device="npu"), self.weight)

def test_layer():
    Layer()()

def by_keywords(**tensors):
    _copy[(4,)](torch.empty(256, device="npu"), tensors["y"])

def test_keywords():
    by_keywords(y=torch.ones(256).npu())

@pytest.mark.parametrize("n", [1000, 2**20])
def test_double(n):
    x, y = torch.ones(n).npu(), torch.empty(n).npu()
    _double[(triton.cdiv(n, 64),)](x, y, n)
    torch.testing.assert_close(y, 2 * x)

def test_tuned():
    _tuned[lambda meta: (triton.cdiv(8192, meta["TILE"]),)](torch.empty(8192).npu())

def test_delay():
    _delay[(1,)](torch.ones(4096).npu(), torch.empty(4096).npu(), 2048)

def test_counts():
    for n in (100, 200, 300, 400):
        _count[(1,)](torch.empty(n).npu(), n, 512)
        _padded[(1,)](torch.empty(n).npu(), n, triton.next_power_of_2(n))
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = SharedProject(tmp_path_factory)
    project.ops(OPS)
    project.tests(TESTS)
    return project


@pytest.fixture(scope="module")
def result(project):
    return project.run()


def findings(result, name, rule):
    return {
        case["id"].partition("::")[2]: found
        for case in result.cases(name)
        for found in case["findings"]
        if found["rule"] == rule
    }


def test_a_hazard_fails_its_item_and_a_warning_does_not(result):
    assert (result.ret, result.failures.keys()) == (1, {"_sum_up", "_copy", "_double", "_tuned"})


def test_a_storage_that_is_written_in_too_many_pieces_makes_the_search_partial(result):
    searches = {x["id"].partition("::")[2]: x["hazard_search"] for x in result.cases("_copy")}
    assert searches.pop("test_copy[pieces]") == "partial"
    assert set(searches.values()) == {"whole"}


def test_a_hazard_in_a_small_variant_leads_its_kernel(project, result):
    assert findings(result, "_double", "out-of-bounds").keys() == {"test_double[1000]"}
    assert result.cases("_double")[0]["findings"][0]["line"] == project.line_of("# unmasked")
    assert "program 15 writes element 1,023 of Y: 24 elements past the end" in result.text


def test_a_hazard_in_a_slower_config_counts_as_the_autotuner_would_run_it(result):
    case = result.case("_tuned")
    assert (case["config"], case["findings"][0]["rule"]) == ("TILE=4096", "out-of-bounds")
    assert "in another launch or autotune config, with TILE=3" in case["notes"][-1]


def test_the_allocation_is_named(project, result):
    (found,) = findings(result, "_sum_up", "uninitialized-read").values()
    assert f"test_ops.py:{project.line_of('# never set', 'test_ops.py')}" in found["message"]
    assert "torch.zeros" in found["advice"]


def test_whatever_has_written_a_storage_counts(result):
    assert len(result.cases("_copy")) == 15
    found = findings(result, "_copy", "uninitialized-read")
    assert {test: each["figures"]["element"] for test, each in found.items()} == {
        "test_copy[nothing]": 0,
        "test_copy[short slice]": 100,
        "test_copy[short kernel]": 192,
        "test_layer": 0,
        "test_keywords": 0,
    }


def test_masked_lanes_that_the_compiler_reads(result):
    (found,) = findings(result, "_delay", "masked-read").values()
    assert "2,048 elements before the start of X" in found["message"]


def test_a_constexpr_that_follows_a_size(result):
    (found,) = findings(result, "_count", "recompiles").values()
    assert "COUNT follows the size of Y, which takes 4 compiles" in found["message"]
    assert not findings(result, "_padded", "recompiles")


def test_an_allowed_hazard_is_reported_and_never_verified(project):
    allowed = "--triton-sim-allow=out-of-bounds:*::_double", "--triton-sim-allow=race"
    result = project.run(*allowed, "--triton-sim-verify", "ops.py::_double", "ops.py::_sum_up")
    assert result.failures.keys() == {"_sum_up"}
    assert findings(result, "_double", "out-of-bounds")
    assert {case["verified"] for case in result.cases("_double")} == {None}


def test_a_warning_fails_if_that_is_asked(project):
    result = project.run("--triton-sim-fail-on=masked-read,recompiles", "-k", "_delay or _count")
    assert result.failures.keys() == {"_delay", "_count"}


def test_a_recorded_launch_that_is_no_case_is_searched_too(project):
    project.tests(
        """
        from ops import _fill
        def test_fill():
            _fill[(256,)](torch.empty(128 * 128).npu())
            _fill[(4,)](torch.empty(255).npu())
        """,
        name="test_more.py",
    )
    result = project.run("--triton-sim-shapes=small", "ops.py::_fill", "test_more.py")
    assert result.failures.keys() == {"_fill"}
