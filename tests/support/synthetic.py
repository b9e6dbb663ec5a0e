"""Synthetic reports: made-up profiles, put through the real rules and the real gate."""

from dataclasses import replace

from pytest_triton_sim.diagnosis.configs import nest
from pytest_triton_sim.diagnosis.diagnose import SourceLine, diagnose, located
from pytest_triton_sim.diagnosis.rules import overflow_finding
from pytest_triton_sim.gate import obligations, verdict
from pytest_triton_sim.model import (
    SCHEMA,
    Attempt,
    Baseline,
    BaselineKernel,
    Case,
    Core,
    DriverFailure,
    Drivers,
    Finding,
    Gate,
    GeneratedKernel,
    KernelResult,
    Overflow,
    Profile,
    Report,
    Row,
    Source,
    TensorInfo,
    Throughput,
    UbBuffer,
    UbMap,
    Work,
    worst,
)

FILE = "ops/norm.py"
FIRST_LINE = 10
SOURCE = """\
def kernel(x_ptr, w_ptr, out_ptr, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + offsets)
    y = tl.dot(x, tl.load(w_ptr))
    tl.store(out_ptr + offsets, tl.exp(y))"""

WORK = Work(65536, 32768, 0, 8192, 0, 0, 4096, 196608, 64, 64)
THROUGHPUT = Throughput(
    2350,
    0.57,
    "l2",
    1,
    2350,
    "vector",
    "f32",
    {"l2": 4700, "hbm": 1800, "cube": 364, "vector": 5.7},
)
UB_MAP = UbMap(
    (
        UbBuffer((0, 2048), 1024, (256,), "f32", FILE, 12),
        UbBuffer((1024,), 1024, (256,), "f32", FILE, 13, shared=True),
        UbBuffer((1024,), 512, (256,), "f16", FILE, 14, shared=True),
        UbBuffer((3072,), 1024, (256,), "f32", FILE, 14, scratch=True),
    )
)

# For each rule, the Cube and Vector rows that fire it: instruction, pipe, calls, cycles, line.
_ROWS = {
    "memory-bound": ((), [("MOV", "MTE2", 4, 700, 12), ("VEXP", "VECTOR", 4, 300, 14)]),
    "scalar-lowering": ((), [("ADD", "SCALAR", 128, 800, 11), ("MOV", "MTE2", 4, 200, 12)]),
    "compute-bound": ([("MMAD", "CUBE", 8, 900, 13), ("MOV", "MTE2", 8, 100, 12)], ()),
    "cube-waits-for-vector": (
        [
            ("WAIT_FLAG_DEVI", "FLOWCTRL", 8, 850, 13),
            ("MOV", "MTE2", 8, 130, 12),
            ("MMAD", "CUBE", 8, 20, 13),
        ],
        [("VEXP", "VECTOR", 8, 900, 14), ("MOV", "MTE3", 8, 100, 14)],
    ),
    None: ((), [("VEXP", "VECTOR", 4, 800, 14), ("MOV", "MTE2", 4, 200, 12)]),
}
_MEMORY = Finding(
    "memory-bound", 0.7, line=12, core="vector", gain=1.5,
    figures={"kind": "reread", "footprint": 2048, "reads": 4},
)  # fmt: skip
# And what an estimate's replays would have found.
_CAUSES = {
    "memory-bound": [_MEMORY],
    "scalar-lowering": [
        Finding("scalar-lowering", 0.8, line=11, figures={"kind": "int64", "elements": 128}, gain=4)
    ],
    "compute-bound": [Finding("compute-bound", 0.9, line=13, figures={"kind": "fp32"}, gain=2)],
    "cube-waits-for-vector": [
        _MEMORY,
        Finding(
            "cube-waits-for-vector",
            0.85,
            line=14,
            figures={"mmad_share": 0.02, "vector_waits": 0},
            gain=3,
        ),
    ],
    None: [],
}


def _locate(file, line):
    return SourceLine(file, SOURCE.splitlines()[line - FIRST_LINE].strip())


def case(cycles=1000, rule="memory-bound", evidence="estimate", file=FILE, **fields):
    def core(rows):
        made = tuple(Row(*row[:4], file, row[4]) for row in rows)
        return Core("core0", made, cycles) if made else None

    causes = tuple(replace(cause, file=file) for cause in _CAUSES[rule])
    profile = Profile(evidence, *map(core, _ROWS[rule]), causes=causes)
    diagnosed = diagnose(unmeasured("missing"), profile, _locate)
    if diagnosed.cube and rule == "cube-waits-for-vector":
        diagnosed = replace(diagnosed, cube=replace(diagnosed.cube, wait_share=0.85))
    return replace(diagnosed, **{"reason": "", "notes": (), **_with_settings(fields)})


def _with_settings(fields):
    """Give a `config` such as "A=1, B=2" its settings too, as a real case has both."""
    if not fields.get("config"):
        return fields
    pairs = (each.partition("=") for each in fields["config"].split(", "))
    return {"config_settings": {name: value for name, _, value in pairs}, **fields}


def unmeasured(status, **fields):
    tensors = {"x_ptr": TensorInfo((64, 128), "float32")}
    blank = Case("test_norm.py::test_norm", status, f"{status}: why", shape={"M": 64})
    launch = {"tensors": tensors, "grid": (64, 1, 1), "inputs": "cpu"}
    return replace(blank, **launch | _with_settings(fields))


def overflowing(file=FILE, **fields):
    finding = located(overflow_finding(Overflow(262144, 196608, "UB"), file, 12), _locate)
    reason = f"failed: compile: ub-overflow, {finding.message}"
    return unmeasured("failed", reason=reason, findings=(finding,), **fields)


def row(name, *cases, file=FILE, status=None, **fields):
    cases = nest(cases)
    status = status or worst(each.status for each in cases)
    reason = next((each.reason for each in cases if each.status == status), f"{status}: why")
    sources = (Source(file, FIRST_LINE, SOURCE),) if cases else ()
    made = KernelResult(f"{file}::{name}", name, file, FIRST_LINE, status, reason, cases)
    return replace(made, **{"sources": sources, **fields})


def report(*rows, fail_under=None, **fields):
    blank = Report(
        SCHEMA,
        "offline",
        "Ascend910B1",
        {"triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "model": "2"},
        Gate(fail_under=fail_under),
        rows,
        drivers=Drivers(ran=("test_norm.py::test_norm",)),
    )
    return verdict.conclude(replace(blank, **fields))


def terms(baseline, max_regression=5):
    """The obligations that a report sets for a run of the same kernels."""
    kernels = tuple(BaselineKernel(r.id, r.id, r.status, r.cases) for r in baseline.kernels)
    return Baseline("baseline.json", max_regression, kernels)


def everything():
    """One of each thing that a report can hold."""
    attention, matmul = "ops/attention.py", "ops/matmul.py"
    rates = {"microseconds": 1.3, "throughput": THROUGHPUT, "cold_cycles": 4800}
    slow = Attempt("timeout", "timeout: profiling took over 600 s", {"M": 128})
    rows = [
        row("_fwd", case(2400, work=WORK, ub_map=UB_MAP, launches=2, config="BLOCK=128", **rates)),
        row("_bwd", case(900, "scalar-lowering", notes=("a loop's bound came from a tensor",))),
        row("_same", case(500, None)),
        row("_reshaped", case(250, shape={"M": 32})),
        row("_guess", case(99_000, reliable=False, inputs="unreliable")),
        row("_small", case(300, shrunk=True, attempts=(slow,))),
        row("_unused", status="not-triggered"),
        row("_helper", status="inlined"),
        row("_fwd", case(48_000, "cube-waits-for-vector", file=attention), file=attention),
        row("_big", overflowing(attention, log=".triton-sim/big.log"), file=attention),
        row("_hangs", unmeasured("timeout", attempts=(slow,)), file=attention),
        row(
            "_matmul",
            case(7000, "memory-bound", file=matmul, config="BLOCK=32", rank=2),
            case(5000, "compute-bound", file=matmul, config="BLOCK=64", rank=1),
            overflowing(matmul, config="BLOCK=512"),
            file=matmul,
        ),
        row("_old", status="excluded", file=matmul),
        row("_other", status="deselected", file="ops/other.py"),
    ]
    baseline = report(
        row("_fwd", case(2000)),
        row("_bwd", case(1800)),
        row("_same", case(500)),
        row("_reshaped", case(500)),
    )
    ran = ("test_norm.py::test_norm", "test_norm.py::test_broken")
    return report(
        *(obligations.judge(each, terms(baseline)) for each in rows),
        drivers=Drivers(False, ran, (DriverFailure(ran[1], "KeyError: 'weight'"),)),
        generated=(GeneratedKernel("fused_0", "<generated>", ran[0]),),
        baseline=terms(baseline),
        vanished=("ops/old.py::_gone",),
        budgets_off=("test_norm.py::test_manual",),
        problems=("ops/typo.py:3: invalid syntax",),
    )
