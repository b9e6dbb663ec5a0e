"""A `ModelNew` is held to its `Model`, and timed against it. These are real runs."""

import random
import textwrap

import pytest
from support import needs
from support.project import SharedProject

pytestmark = needs.compiler

TASK = """
import torch

class Model(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(width))

    def forward(self, x):
        return torch.softmax(x * self.weight, 1)

def get_inputs():
    return [torch.rand(ROWS, 2048)]

def get_init_inputs():
    return [2048]
"""
GENERATED = """
@triton.jit
def softmax(X, W, Y, rows, N: tl.constexpr):
    columns = tl.arange(0, N)
    for row in range(tl.program_id(0), rows, tl.num_programs(0)):
        x = tl.load(X + row * N + columns) * tl.load(W + columns)
        e = tl.exp(x - tl.max(x, 0))
        tl.store(Y + row * N + columns, e / tl.sum(e, 0))

class ModelNew(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(width))

    def forward(self, x):
        y = torch.empty_like(x)
        softmax[(4,)](x, self.weight, y, len(x), x.shape[1])
        return y
"""
TOP = """
@triton.jit
def largest(X, Y, N: tl.constexpr):
    row = tl.load(X + tl.program_id(0) * N + tl.arange(0, N))
    tl.store(Y + tl.program_id(0), tl.argmax(row, 0).to(tl.int64))

class ModelNew(torch.nn.Module):
    def forward(self, x):
        y = x.new_empty((len(x), 1), dtype=torch.int64)
        largest[(len(x),)](x, y, x.shape[1])
        return y

class Model(torch.nn.Module):
    def forward(self, x):
        return x.topk(1).indices

def get_inputs():
    return [torch.randn(32, 256).clamp(max=1)]
"""
#: Saves time: the shrunk inputs have a few rows, and not hundreds.
SHRINK_FURTHER = """
from pytest_triton_sim.discovery.limits import LIMITS

object.__setattr__(LIMITS, "max_model_elements", 2**17)
object.__setattr__(LIMITS, "max_shrunk_runs", 2)
"""
AT = "(row * N + columns)"
ONES = "torch.randn(width)", "torch.ones(width)"
#: Each operator's rows, and the edits to its `ModelNew` and to its task.
OPERATORS = {
    "right": (8, {}, {}),
    "huge": (2**18, {}, {}),
    "huge_wrong": (2**18, {"* tl.load(W + columns)": "* tl.load(W + columns) * 1.02"}, {}),
    "whole_tiles": (2**18, {"y, len(x),": "y, len(x) // 16 * 16,"}, {}),
    "capped_grid": (2**18, {"[(4,)]": "[(min(len(x), 65535),)]"}, {}),
    "half_summed": (2**18, {"return y": "return y[: 2**17].sum(0)"}, {", 1)": ", 1).sum(0)"}),
    "other_step": (2**18, {"return y": "return y.neg() if len(y) > 2**17 else y"}, {}),
    "fixed_size": (2**18, {"return y": "return y * 2.0**-18"}, {", 1)": ", 1) / len(x)"}),
    "fixed_number": (
        2**18,
        {"tl.sum(e, 0))": "tl.sum(e, 0) + rows / 262144.0)"},
        {", 1)": ", 1) + 1"},
    ),
    "unused_ones": (8, {ONES[0]: ONES[1], " * tl.load(W + columns)": ""}, {ONES[0]: ONES[1]}),
    "unsigned": (
        8,
        {"tl.load(X + row * N + columns)": "tl.abs(tl.load(X + row * N + columns))"},
        {},
    ),
    "stops_on_signs": (8, {"y = torch": "1 / int(x.min() >= 0)\n        y = torch"}, {}),
    "scrambled": (2**18, {"X + row * N + columns": f"X + {AT} // 3 * 3 + {AT} % 3"}, {}),
    "overwrites": (8, {"torch.empty_like(x)": "x"}, {}),
    "other_type": (8, {}, {", 1)": ", 1).half()"}),
    "other_weights": (8, {"torch.randn(width)": "torch.rand(width)"}, {}),
    "in_torch": (8, {"(x, self.weight, y": "(x * self.weight, torch.ones_like(x[0]), y"}, {}),
    "dropout": (8, {}, {"softmax(x * ": "softmax(torch.dropout(x, 0.5, True) * "}),
    "native": (8, {}, {"softmax(x * ": "softmax(torch.ops.npu.npu_gelu(x) * "}),
    "no_model": (8, {}, {"class Model(": "class Other("}),
    "own_inputs": (
        8,
        {"        return y": "        return y\n\n" + TASK[TASK.index("def get_inputs") :]},
        {},
    ),
}
#: Each of these leaves out some of its listed rows, and none of a smaller input's.
CUT = {f"cut_{seed}": random.Random(seed).randrange(1, 2 ** (6 * seed + 5)) for seed in range(3)}
OPERATORS |= {
    name: (2**18, {"y, len(x),": f"y, min(len(x), {2**18 - left_out}),"}, {})
    for name, left_out in CUT.items()
}


def edited(text, rows, edits):
    for old, new in edits.items():
        assert old in text
        text = text.replace(old, new)
    return textwrap.dedent(text).replace("ROWS", str(rows))


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    project = SharedProject(tmp_path_factory)
    project.write("conftest.py", SHRINK_FURTHER)
    for name, (rows, of_generated, of_task) in OPERATORS.items():
        project.ops(edited(GENERATED, rows, of_generated), name=f"{name}/{name}_generated.py")
        project.write(f"{name}/{name}_torch.py", edited(TASK, rows, of_task))
    project.ops(TOP, name="ties/ties_generated.py")
    return project.run("--triton-sim-verify")


def operator(result, name):
    (found,) = (each for each in result.report["operators"] if each["id"].startswith(f"{name}/"))
    return found


def verification(result, name):
    return result.case(f"{name}/{name}_generated.py::softmax")["verification"]


@pytest.mark.parametrize("name", ["right", "huge", "capped_grid", "in_torch", "own_inputs", "ties"])
def test_a_right_operator_is_verified(result, name):
    assert operator(result, name)["verified"] is True


def test_a_size_that_the_kernel_does_not_fit_is_no_mismatch_and_another_is_tried(result):
    assert operator(result, "whole_tiles")["verified"] is True
    assert verification(result, "whole_tiles")["driver"] != verification(result, "huge")[
        "driver"
    ].replace("huge", "whole_tiles")


def test_large_inputs_are_shrunk_and_the_report_says_how(result):
    assert "ModelNew with 262144 cut to " in verification(result, "huge")["driver"]
    assert verification(result, "capped_grid")["driver"].endswith(", at most 3 programs")
    assert "verified on smaller inputs" in result.text
    assert operator(result, "huge")["inputs"][0]["shape"] == [2**18, 2048]


@pytest.mark.parametrize(
    ("name", "reason"),
    [("huge_wrong", "its Model"), ("other_weights", "weight differs from its Model's")],
)
def test_a_wrong_operator_fails_its_item(result, name, reason):
    assert operator(result, name)["verified"] is False
    assert reason in result.row(f"{name}/{name}_generated.py::softmax")["failures"][0]
    assert result.ret == 1


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("stops_on_signs", "on other values"),
        ("scrambled", "too much work to count"),
        ("half_summed", "uses only a part of a tensor"),
        ("other_step", "runs torch's neg"),
        ("fixed_size", "written for the listed size"),
        ("fixed_number", "still computes with 262,144"),
        ("unused_ones", "their initial zeros or ones"),
        ("unsigned", "while no input is negative"),
        ("overwrites", "leaves other values in its inputs"),
        ("other_type", "returns float32 where its Model returns float16"),
        ("dropout", "another seed"),
        ("native", "torch_npu.npu_gelu"),
        ("no_model", "there is no Model"),
    ],
)
def test_what_cannot_be_judged_is_called_neither_right_nor_wrong(result, name, reason):
    assert operator(result, name)["verified"] is None
    assert reason in verification(result, name)["reason"]


@pytest.mark.parametrize("name", CUT)
def test_verified_means_right_however_few_rows_are_left_out(result, name):
    assert operator(result, name)["verified"] is None
    assert "reads only a part of X" in verification(result, name)["reason"]


def test_the_model_is_estimated_at_the_listed_size(result):
    huge = operator(result, "huge")
    reference = huge["reference"]
    assert reference["speedup"] == pytest.approx(reference["cycles"] / huge["cycles"])
    assert reference["cycles"] > 4 * 2**31 / 865  # Two passes over 2 GiB, at 1.6 TB/s.
    assert "so the speed-up is ~" in result.text


def test_a_model_of_unknown_cost_gives_no_speed_up(result):
    reference = operator(result, "native")["reference"]
    assert (reference["speedup"], reference["unknown"]) == (None, ["torch_npu.npu_gelu"])
    assert operator(result, "no_model")["reference"] is None


def test_the_share_of_the_arithmetic_that_is_left_to_torch(result):
    assert operator(result, "right")["torch_share"] == 0
    assert 0.05 < operator(result, "in_torch")["torch_share"] < 0.5
