"""`--triton-sim-verify`, with the real interpreter and compiler."""

import json

from support import needs

from pytest_triton_sim.cli import main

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
@pytest.mark.parametrize("rows", [{rows}])
def test_{name}(rows):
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


def driver(name, check=CLOSE, dtype="float32", rows="8"):
    return TEST.format(name=name, check=check, dtype=dtype, rows=rows)


#: By name: the kernel, its test, the verdict, and a part of its reason.
CASES = {
    "right": ({}, {"rows": "40000, 8"}, True, ""),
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
    "fp8": ({"value": "tl.sum(x.to(tl.float8e5).to(tl.float32))"}, {}, None, "fp8 at ops.py:"),
    "stray": ({"more": "tl.store(Y + 8, 0.0)"}, {}, None, "stores outside Y"),
    "too_large": ({}, {"rows": "200000"}, None, "too much work"),
}


def test_a_mismatch_fails_and_what_cannot_be_judged_says_why(project):
    project.ops(*(kernel(name, **given) for name, (given, *_) in CASES.items()))
    project.tests("import ops", HELPER, *(driver(name, **each[1]) for name, each in CASES.items()))
    result = project.run("--triton-sim-verify")
    cases = {name: result.case(f"_{name}") for name in CASES}
    assert {name: case["verified"] for name, case in cases.items()} == {
        name: verdict for name, (_, _, verdict, _) in CASES.items()
    }
    for name, (*_, reason) in CASES.items():
        assert reason in cases[name]["verification"]["reason"]
    assert cases["right"]["id"].endswith("[40000]")
    assert cases["right"]["verification"]["driver"] == "test_ops.py::test_right[8]"
    assert result.failures.keys() == {f"_{name}" for name in CASES if CASES[name][2] is False}
    assert result.ret == 1
    assert "are wrong" in result.report["conclusions"][0]["withheld"]
    assert "4 verified, 6 wrong, 10 not judged" in result.text


def test_the_config_that_is_measured_is_the_one_that_is_verified(project):
    tuned = "@triton.autotune([triton.Config({'BLOCK': n}) for n in (4096, 64)], key=[])"
    project.ops(tuned + kernel("norm").replace(", BLOCK=128", ""))
    project.tests("import ops", driver("norm"))
    case = project.run("--triton-sim-verify").case("_norm")
    assert (case["config"], case["verified"]) == ("BLOCK=64", False)


def test_less_work_is_flagged_and_fails_only_under_verify(project, capsys):
    project.ops(kernel("norm"))
    project.tests("import ops", driver("norm", rows="512"))
    assert project.run("--triton-sim-verify").case("_norm")["verified"] is True
    before = project.report_path.rename(project.path / "before.json")
    project.edit("ops.py", "[(len(x),)]", "[(len(x) // 2,)]")

    unverified = project.run(f"--triton-sim-baseline={before}")
    assert (unverified.ret, unverified.case("_norm")["verified"]) == (0, None)
    assert "FLAGGED: it writes 50% as much of Y" in unverified.text

    assert project.run("--triton-sim-verify", f"--triton-sim-baseline={before}").ret == 1
    capsys.readouterr()
    assert main(["compare", str(before), str(project.report_path), "--json"]) == 0
    (change,) = json.loads(capsys.readouterr().out)["kernels"]
    assert change["outcome"] == "faster"
    assert [(flag["kind"], flag["part"]) for flag in change["flags"]] == [
        ("reads-less", 0.5),
        ("writes-less", 0.5),
        ("no-longer-verified", None),
    ]
