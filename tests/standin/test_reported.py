"""What the stand-in did, or could not do, reaches the report. The tests share one run."""

import pytest
from support import needs
from support.project import SharedProject, scale

pytestmark = needs.compiler

KERNELS = """
import importlib.util

@triton.jit
def count(X, Count):
    tl.store(Count, tl.sum((tl.load(X + tl.arange(0, 64)) > 0).to(tl.int32), axis=0))

@triton.jit
def fill(Count, Y):
    for i in range(tl.load(Count)):
        tl.store(Y + i * 64 + tl.arange(0, 64), 1.0)

@triton.jit
def fill_again(Count, Y):
    for i in range(tl.load(Count)):
        tl.store(Y + i * 64 + tl.arange(0, 64), 2.0)

@triton.autotune([triton.Config({"BLOCK": size}) for size in (2**17, 256, 1024)], ["n"])
@triton.heuristics({"EVEN": lambda args: args["BLOCK"] == 256})
@triton.jit
def tuned(X, n, BLOCK: tl.constexpr, EVEN: tl.constexpr = True):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(X + offsets, tl.load(X + offsets, mask=offsets < n) + 1, mask=offsets < n)

def nested(x):
    @triton.jit
    def _nested(X):
        tl.store(X + tl.arange(0, 64), 1.0)

    _nested[(1,)](x)

def generate(folder):
    path = folder / "made.py"
    path.write_text(
        "import triton, triton.language as tl\\n"
        "def made_rank_1(X): tl.store(X, 1.0)\\nmade_rank_1 = triton.jit(made_rank_1)"
    )
    spec = importlib.util.spec_from_file_location("made", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    module.made_rank_1[(1,)](torch.ones(8))
"""
#: The body of each test. `first` is a kernel whose results the stand-in skips.
BODIES = {
    "fill": "n = torch.empty(1).int(); ops.count[(1,)](x.triu(59), n); ops.fill[(1,)](n, x)",
    "fill_again": "ops.fill_again[(1,)](ops.first(x)[0].int(), x)",
    "tuned": "ops.tuned[lambda m: (triton.cdiv(16384, m['BLOCK']),)](torch.ones(16384), 16384)",
    "nested": "hasattr(torch.npu, 'get_core_count'); ops.nested(x); ops.generate(tmp_path)",
    "routed": "ops.routed(torch.ones(1 + len(ops.first(x).nonzero())))",
    "again": "ops.again(x); ops.again(x[: 64 - int(ops.first(x)[0, 0])])",
    "snapshot": "torch.save(ops.snapshot(x), 'golden.pt')",
    "converging": "while ops.converging(x).max() > 9: pass",
    "hidden": "ops.first(x)[0, 0] > 0 and ops.hidden(x)",
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = SharedProject(tmp_path_factory)
    names = ["first", "routed", "again", "snapshot", "converging", "hidden"]
    project.ops(KERNELS, *map(scale, names))
    project.tests(
        "import triton, ops",
        *(
            f"def test_{name}(tmp_path):\n    x = torch.ones(64, 64).npu()\n    {body}"
            for name, body in BODIES.items()
        ),
    )
    return project


@pytest.fixture(scope="module")
def result(project):
    result = project.run("--triton-sim-soc=ascend910b4", "-k", "not _first and not count")
    assert result.report["drivers"]["failed"] == []
    return result


def read_at(project, test):
    return f"test_ops.py:{project.line_of(BODIES[test], 'test_ops.py')}: host code read "


def test_a_count_from_an_interpreted_launch_steers_the_estimate(result):
    case = result.case("fill")
    assert (case["inputs"], case["reliable"]) == ("cpu", True)
    assert case["work"]["bytes_written"] == 5 * 64 * 4


def test_a_count_from_a_skipped_launch_makes_the_case_unreliable(result):
    case = result.case("fill_again")
    assert (case["inputs"], case["reliable"]) == ("unreliable", False)
    assert case["notes"]


def test_a_guess_makes_the_case_unreliable_and_names_its_line(project, result):
    case = result.case("_routed")
    assert not case["reliable"]
    assert case["notes"][0].startswith(read_at(project, "routed"))


def test_launches_are_summed_only_if_no_guess_may_have_decided_them(project, result):
    assert result.case("_snapshot")["spent"]["cycles"] > 0
    again, rounds = (result.case(name)["spent"] for name in ("_again", "_converging"))
    assert (again["cycles"], rounds["cycles"]) == (None, None)
    assert "unreliable" in again["reason"]
    assert rounds["reason"].startswith(read_at(project, "converging"))
    assert result.case("_converging")["reliable"]


def test_a_guess_that_may_have_hidden_a_launch_is_named(project, result):
    assert f"{read_at(project, 'hidden')}the results" in result.row("_hidden")["reason"]


def test_a_nested_kernel_is_estimated_with_a_note_of_what_the_stand_in_lacked(result):
    case = result.case("_nested")
    assert case["status"] == "estimated"
    assert case["notes"][0].startswith("its driver asked for torch.npu.get_core_count,")


def test_a_launched_kernel_that_no_row_accounts_for_is_listed(result):
    assert [each["name"] for each in result.report["generated"]] == ["made_rank_1"]
    assert "made_rank_1" in result.text


def test_the_best_config_that_compiles_is_the_case(result):
    tuned = result.case("tuned")
    assert (tuned["constexprs"], tuned["grid"]) == ({"BLOCK": 1024, "EVEN": False}, [16, 1, 1])
    assert "ub-overflow" in tuned["attempts"][0]["reason"]


def test_all_configs_are_ranked_on_request(project, result):
    searched = project.run(
        "--triton-sim-soc=ascend910b4", "--triton-sim-all-configs", "-k", "tuned"
    )
    assert searched.pytest.parseoutcomes()["passed"] == 1
    cases = {case["config"]: case for case in searched.row("tuned")["cases"]}
    assert cases["BLOCK=131072"]["findings"][0]["rule"] == "ub-overflow"
    assert [cases[f"BLOCK={size}"]["rank"] for size in (1024, 256, 131072)] == [1, 2, None]
    assert "ranked by estimates" in searched.text
