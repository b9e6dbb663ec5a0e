"""Operators in real runs: their advice, and their totals against a baseline."""

import json
import sys

import pytest
from support import needs
from support.project import SharedProject

pytestmark = needs.compiler

KERNEL = """
@triton.jit
def NAME(X, Y, n, BLOCK: tl.constexpr):
    for start in range(tl.program_id(0) * BLOCK, n, BLOCK * tl.num_programs(0)):
        at = start + tl.arange(0, BLOCK)
        x = tl.load(X + at).to(tl.float32)
        tl.store(Y + at, FORMULA)
"""
OPERATOR = """
def run(kernel, x, block=8192):
    y = torch.empty_like(x)
    kernel[(48,)](x, y, x.numel(), block)
    return y

def operator(x):
    BODY
"""
TEST = """
import MODULE

def test_MODULE():
    x = torch.randn(2**24, dtype=torch.bfloat16, device="npu")
    torch.testing.assert_close(MODULE.operator(x), x * 0.5 + 1)
"""
BOTH = {"halve": "x * 0.5", "add": "x + 1"}
CHAIN = BOTH, "return run(add, run(halve, x))"
#: Each operator's kernels and body, before a change and after it.
CHANGES = {
    "staged": (
        ({"halve": "x * 0.5"}, "return run(halve, x.float()).bfloat16()"),
        ({"halve": "x * 0.5"}, "return run(halve, x)"),
    ),
    "fused": (CHAIN, ({"add": "tl.exp(x * 0.5) * x + 1"}, "return run(add, x)")),
    "fused_exactly": (CHAIN, ({"add": "x * 0.5 + 1"}, "return run(add, x)")),
    "left_in_file": (CHAIN, (BOTH | {"add": "x * 0.5 + 1"}, "return run(add, x)")),
    "fused_slowly": (CHAIN, ({"add": "x * 0.5 + 1"}, "return run(add, x, 128)")),
    "to_torch": (CHAIN, ({"add": "x + 1"}, "return run(add, x.float().mul(0.5).bfloat16())")),
    "to_native": (CHAIN, ({"add": "x + 1"}, "return run(add, torch_npu.npu_gelu(x))")),
    "more_torch": (CHAIN, (BOTH, "return run(add, run(halve, x)).clone()")),
    "traded": (
        (BOTH, "return run(add, run(halve, x, 256))"),
        (BOTH, "return run(add, run(halve, x), 1024)"),
    ),
    "self_checking": (
        CHAIN,
        (BOTH, "y = run(add, run(halve, x)).clone(); torch.testing.assert_close(y, x); return y"),
    ),
    "deleted": (CHAIN, ({"add": "x + 1"}, "return run(add, x)")),
    "limited": ((BOTH, "y = run(halve, x); return y, run(add, y)"),) * 2,
}


def write(project, side):
    for name, versions in CHANGES.items():
        kernels, body = versions[side]
        sources = [KERNEL.replace("NAME", k).replace("FORMULA", v) for k, v in kernels.items()]
        project.ops(*sources, OPERATOR.replace("BODY", body), name=f"{name}.py")
        project.tests(TEST.replace("MODULE", name), name=f"test_{name}.py")


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    return SharedProject(tmp_path_factory)


@pytest.fixture(scope="module")
def before(shared):
    write(shared, 0)
    return shared.run(
        "--triton-sim-report=json:before.json", "--triton-sim-report=html:before.html"
    )


@pytest.fixture(scope="module")
def after(shared, before):
    write(shared, 1)
    return shared.run("--triton-sim-baseline=before.json", "--triton-sim-report=json:after.json")


def operator(result, name):
    (found,) = (each for each in result.report["operators"] if each["id"] == f"{name}.py::operator")
    return found


def conclusion(result, name):
    return next(each for each in result.report["conclusions"] if each["operator"] == f"{name}.py")


def reasons(report, name):
    return " ".join(each for each in report["gate"]["reasons"] if each.startswith(f"{name}.py::"))


def command(project, *arguments):
    return project.execute(sys.executable, "-m", "pytest_triton_sim", *arguments)


def test_casts_around_a_kernel_at_its_limit_are_the_next_step(shared, before):
    staged = operator(before, "staged")
    assert [(x["kind"], x["name"]) for x in staged["steps"]] == [
        ("torch", "cast"),
        ("kernel", "halve"),
        ("torch", "cast"),
    ]
    assert staged["cycles"] == sum(step["cycles"] for step in staged["steps"])
    assert before.rules("staged.py::halve") == ["near-limit"]
    assert [found["rule"] for found in staged["findings"]] == ["torch-work"]
    assert conclusion(before, "staged")["rule"] == "torch-work"
    assert "convert tiles" in conclusion(before, "staged")["next_step"]


@pytest.mark.parametrize(("name", "rule"), [("staged", "torch-work"), ("fused_exactly", "fusable")])
def test_the_advice_wins_what_it_promised_and_ends_at_the_limit(before, after, name, rule):
    old, new = operator(before, name), operator(after, name)
    assert old["findings"][0]["rule"] == rule
    assert old["findings"][0]["gain"] == pytest.approx(old["cycles"] / new["cycles"], rel=0.2)
    assert conclusion(after, name)["rule"] == "near-limit"


def test_a_slow_kernel_comes_first_where_it_wins_its_operator_more(before):
    first = conclusion(before, "traded")
    assert (first["kernel"], first["rule"]) == ("traded.py::halve", "small-transfers")
    assert (
        operator(before, "traded")["findings"][0]["gain"] < first["operator_gain"] < first["gain"]
    )


def test_kernels_at_their_limits_do_not_put_their_operator_there(before):
    assert operator(before, "limited")["findings"] == []
    limited = conclusion(before, "limited")
    assert (limited["rule"], limited["next_step"]) == (None, "")
    assert "of its bound" in limited["summary"]


@pytest.mark.parametrize("name", ["staged", "fused", "fused_exactly", "left_in_file"])
def test_a_change_that_makes_the_operator_faster_passes(after, name):
    assert operator(after, name)["baseline"]["percent"] < 0
    assert not reasons(after.report, name)


def test_a_kernel_that_takes_over_work_may_be_slower(after):
    change = after.case("fused.py::add")["baseline"]
    assert (change["percent"] > 5, change["moved"]) == (True, True)


def test_only_a_kernel_whose_work_went_nowhere_has_vanished(after):
    assert after.report["vanished"] == ["deleted.py::halve", "to_native.py::halve"]


@pytest.mark.parametrize("name", ["fused_slowly", "to_torch", "more_torch"])
def test_a_change_that_makes_the_total_slower_fails(after, name):
    assert f"{name}.py::operator: its steps' ~" in reasons(after.report, name)


def test_where_no_work_moved_each_kernel_is_held(after):
    assert operator(after, "traded")["baseline"]["percent"] < 0
    assert "traded.py::add: ~" in reasons(after.report, "traded")


def test_a_step_of_unknown_cost_is_listed_and_excuses_nothing(after):
    native = operator(after, "to_native")
    assert (native["steps"][0]["name"], native["steps"][0]["cycles"]) == (
        "torch_npu.npu_gelu",
        None,
    )
    assert "torch_npu.npu_gelu" in native["partial"]
    assert "its total was not compared" in reasons(after.report, "to_native")


def test_an_operator_cannot_escape_by_acting_as_a_tests_helper(after):
    assert "self_checking.py::operator: its total was not" in reasons(after.report, "self_checking")


def test_compare_shows_the_steps_before_and_after(shared, after):
    text = command(shared, "compare", "before.json", "after.json").stdout.str()
    assert "operator to_torch.py::operator: ~" in text
    assert "  torch's mul: new -> ~" in text
    assert text.splitlines()[-1].startswith("operators that changed: 3 slower, ")
    data = json.loads(
        command(shared, "compare", "before.json", "after.json", "--json").stdout.str()
    )
    outcomes = {each["id"].partition(".")[0]: each["outcome"] for each in data["operators"]}
    assert [outcomes[name] for name in ("fused", "to_torch", "to_native", "limited")] == [
        "faster",
        "slower",
        "not-compared",
        "unchanged",
    ]


def test_shards_measure_whole_operators_and_merge_to_the_same_verdict(shared, after):
    for name, keyword in (("one", "add"), ("two", "not add")):
        options = "--triton-sim-baseline=before.json", f"--triton-sim-report=json:{name}.json"
        shard = shared.run("-k", keyword, *options)
        assert operator(shard, "traded")["cycles"] == operator(after, "traded")["cycles"]
    command(shared, "merge", "one.json", "two.json", "--report", "json:merged.json")
    merged = json.loads((shared.path / "merged.json").read_text(encoding="utf-8"))
    assert sorted(merged["gate"]["reasons"]) == sorted(after.report["gate"]["reasons"])
    assert merged["vanished"] == after.report["vanished"]


def test_fail_on_takes_an_operators_rule_and_an_excluded_kernel_is_left_out(shared, after):
    options = "--triton-sim-fail-on=torch-work", "--triton-sim-exclude=traded.py::halve"
    result = shared.run("to_torch.py", "traded.py", *options)
    assert "(fail-on=torch-work)" in reasons(result.report, "to_torch")
    assert operator(result, "traded")["steps"][0]["reason"] == "it is excluded"


def test_the_html_draws_each_step_and_marks_the_needless_tensor(shared, before):
    page = (shared.path / "before.html").read_text(encoding="utf-8")
    chart = page.partition("staged.py::operator, as")[2].partition("</table>")[0]
    assert (chart.count('<i class="torch"'), chart.count('<i class="kernel"')) == (2, 1)
    assert chart.count('<th class="tensor needless"') == 2
