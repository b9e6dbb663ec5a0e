"""`--triton-sim-verify`, with the real interpreter and compiler."""

import json

import pytest
from support import needs
from support.project import SharedProject
from support.recorder import Recorder

from pytest_triton_sim.cli import main
from pytest_triton_sim.diagnosis.notes import word_note

pytestmark = needs.compiler

KERNEL = """
@triton.jit
def _{name}(X, Y, n, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    x = tl.load(X + tl.program_id(0) * n + columns, mask={mask}, other=0).to(tl.float32)
    tl.store(Y + tl.program_id(0), {value})
    {more}

def {name}(x):
    y = torch.empty(len(x), dtype=x.dtype, device=x.device)
    _{name}[({rows},)](x, y, x.shape[1], BLOCK=128)
    return y
"""
TEST = """
def test_{name}({parameters}):
    {size}
    x = torch.randn(rows, 100, dtype=torch.{dtype}, device="npu")
    y, expected = ops.{name}(x), x.float().square().sum(1).to(x.dtype)
    {check}
"""
CLOSE = "torch.testing.assert_close(y, expected)"
HELPER = """
def check(got, wanted):
    worst = (got - wanted).abs().max().item()
    if worst > 1e-3:
        raise ValueError(f"off by {worst:.0f}")

def check_arrays(got, wanted):
    assert abs(got - wanted).max() < 1e-3
"""


def kernel(name, value="tl.sum(x * x)", mask="columns < n", rows="len(x)", more=""):
    return KERNEL.format(name=name, value=value, mask=mask, rows=rows, more=more)


def driver(name, check=CLOSE, dtype="float32", rows=8):
    """A test at one size, or with a variant for each in a list."""
    if isinstance(rows, int):
        return TEST.format(name=name, check=check, dtype=dtype, parameters="", size=f"{rows = }")
    test = TEST.format(name=name, check=check, dtype=dtype, parameters="rows", size="")
    return f"@pytest.mark.parametrize('rows', {rows}){test}"


#: By name: the kernel, its test, the verdict, and a part of its reason.
CASES = {
    "right": (
        {"more": "for _ in range(20): tl.store(Y + tl.program_id(0), tl.sum(x * x))"},
        {"rows": [60000, 8]},
        True,
        "",
    ),
    "right_in_bf16": ({}, {"dtype": "bfloat16", "check": "assert y.equal(expected)"}, True, ""),
    "by_helper": ({}, {"check": "check(y, expected)"}, True, ""),
    "wrong_maths": ({"value": "tl.sum(x)"}, {}, False, "Mismatched elements: 8 / 8"),
    "wrong_in_bf16": (
        {"value": "tl.sum(x * x) * 1.025"},
        {"dtype": "bfloat16"},
        False,
        "not close",
    ),
    "wrong_mask": ({"mask": "columns <= n"}, {"check": "check(y, expected)"}, False, "off by"),
    "half_output": (
        {"rows": "len(x) // 2"},
        {"check": "assert y.allclose(expected)"},
        False,
        "assert y.allclose(expected)",
    ),
    "through_numpy": (
        {"value": "tl.sum(x)"},
        {"check": "check_arrays(y.cpu().numpy(), expected.cpu().numpy())"},
        False,
        "assert abs(got - wanted)",
    ),
    "unwritten_zeros": (
        {"rows": "1", "value": "0.0"},
        {"check": "assert not y.any()"},
        False,
        "assert not y.any()",
    ),
    "copied_to_host": (
        {"more": "tl.store(X + tl.program_id(0) * n, 0.0)"},
        {
            "check": "z = torch.ones(8, 100).npu(); kept = z.cpu()\n    "
            "ops.copied_to_host(z); assert z.sum() < kept.sum()"
        },
        True,
        "",
    ),
    "raised_in_line": (
        {"value": "tl.sum(x)"},
        {"check": "if not y.allclose(expected): raise ValueError('they differ')"},
        False,
        "they differ",
    ),
    "caught": (
        {"value": "tl.sum(x)"},
        {"check": f"try: {CLOSE}\n    except AssertionError: print('FAIL')"},
        None,
        "no assertion compares",
    ),
    "itself": ({}, {"check": "assert y.equal(ops.itself(x))"}, None, "no assertion compares"),
    "only_nan": ({}, {"check": "assert not y.isnan().any()"}, None, "no assertion compares"),
    "only_shape": (
        {"value": "tl.sum(x)"},
        {"check": "print(y.sum().item()); assert y.shape == expected.shape"},
        None,
        "no assertion compares",
    ),
    "other_failure": ({}, {"check": "assert rows > 8"}, None, "assert rows > 8"),
    "native": (
        {},
        {"check": "assert y.allclose(torch_npu.npu_silu(expected))"},
        None,
        "torch_npu.npu_silu",
    ),
    "rounding": ({}, {"check": "assert y.equal(expected * (1 + 3e-7))"}, None, "rounding"),
    "lacking": (
        {"value": "tl.sum(x.to(tl.float16, fp_downcast_rounding='rtz'))"},
        {},
        None,
        "towards zero at ops.py:",
    ),
    "stray": ({"more": "tl.store(Y + 8, 0.0)"}, {}, None, "stores outside Y"),
    "too_large": ({}, {"rows": 200000}, None, "too much work"),
}


#: The plugin runs one case for each way in which a verdict is reached and worded.
REPORTED = ("right", "wrong_maths", "caught", "other_failure", "native", "stray")
#: For the others it is enough to see how the driver's process judges them.
JUDGED = [name for name in CASES if name not in REPORTED]


def write_cases(project, names):
    project.ops(*(kernel(name, **CASES[name][0]) for name in names))
    project.tests("import ops", HELPER, *(driver(name, **CASES[name][1]) for name in names))


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    write_cases(project := SharedProject(tmp_path_factory), JUDGED)
    with Recorder(project, verifies=True) as recorder:
        return recorder.record()


@pytest.mark.parametrize("name", JUDGED)
def test_what_a_drivers_assertions_say(judged, name):
    (*_, verdict, reason), ending = CASES[name], judged.run(name).ending
    checks = ending.checks
    assert checks.wrong == (tuple(ending.launches) if verdict is False else ())
    assert checks.checked == (tuple(ending.launches) if verdict else ())
    if verdict is False:
        assert reason in ending.reason
    elif verdict or reason == "no assertion compares":
        assert (ending.outcome, checks.unjudged, checks.strays) == ("passed", None, {})
    else:
        assert reason in word_note(checks.unjudged)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    write_cases(project := SharedProject(tmp_path_factory), REPORTED)
    tuned = "@triton.autotune([triton.Config({'BLOCK': n}) for n in (4096, 64)], key=[])"
    project.ops(tuned + kernel("tuned").replace(", BLOCK=128", ""), kernel("norm"), name="more.py")
    tests = driver("tuned"), driver("norm", rows=512)
    project.tests("import more as ops", *tests, name="test_more.py")
    return project


@pytest.fixture(scope="module")
def result(project):
    return project.run("--triton-sim-verify")


@pytest.mark.parametrize("name", REPORTED)
def test_a_case_has_its_verdict_or_says_why_not(result, name):
    (*_, verdict, reason), case = CASES[name], result.case(f"_{name}")
    assert case["verified"] is verdict
    assert reason in case["verification"]["reason"]


def test_a_small_variant_that_does_the_same_stands_for_a_large_one(result):
    case = result.case("_right")
    assert case["id"].endswith("[60000]")
    assert case["verification"]["driver"] == "test_ops.py::test_right[8]"


def test_a_mismatch_fails(result):
    assert (result.ret, result.failures.keys()) == (1, {"_wrong_maths", "_tuned", "_stray"})
    assert "are wrong" in result.report["conclusions"][0]["withheld"]
    assert "2 verified, 2 wrong, 4 not judged" in result.text


def test_the_config_that_is_measured_is_the_one_that_is_verified(result):
    case = result.case("_tuned")
    assert (case["config"], case["verified"]) == ("BLOCK=64", False)


def test_less_work_is_flagged_and_fails_only_under_verify(project, result, capsys):
    assert result.case("_norm")["verified"] is True
    before = project.notes / "before.json"
    before.write_text(json.dumps(result.report))
    project.edit("more.py", "_norm[(len(x),)]", "_norm[(len(x) // 2,)]")
    options = f"--triton-sim-baseline={before}", "more.py::_norm"

    unverified = project.run(*options)
    assert (unverified.ret, unverified.case("_norm")["verified"]) == (0, None)
    assert "FLAGGED: it writes 50% as much of Y" in unverified.text

    assert project.run("--triton-sim-verify", *options).ret == 1
    capsys.readouterr()
    assert main(["compare", str(before), str(project.report_path), "--json"]) == 0
    changes = json.loads(capsys.readouterr().out)["kernels"]
    (change,) = (each for each in changes if each["outcome"] == "faster")
    assert [(flag["kind"], flag["part"]) for flag in change["flags"]] == [
        ("reads-less", 0.5),
        ("writes-less", 0.5),
        ("no-longer-verified", None),
    ]
