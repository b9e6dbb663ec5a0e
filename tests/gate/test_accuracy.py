"""`triton-sim compare` of an estimate with a measurement, on synthetic reports."""

import json
from dataclasses import replace

import pytest
from support.synthetic_device import task, write_summary

from pytest_triton_sim.cli import main
from pytest_triton_sim.model import SCHEMA, Case, Driver, KernelResult, Report, TensorInfo
from pytest_triton_sim.reports import store

LAUNCH = Case(
    "test_a.py::test_a",
    "estimated",
    evidence="estimate",
    tensors={"X": TensorInfo((64, 128), "bfloat16")},
    grid=(40, 1, 1),
    cycles=18_000,
    microseconds=10.0,
    driver=Driver("test_a.py::test_a", "test"),
)
SIMULATED = replace(LAUNCH, status="profiled", evidence="simulator")


@pytest.fixture
def compare(tmp_path, capsys):
    def save(backend, cases):
        rows = (
            KernelResult(f"a.py::{k}", k, "a.py", 1, c.status, "", (c,)) for k, c in cases.items()
        )
        report = Report(SCHEMA, backend, "Ascend910B3", kernels=tuple(rows))
        (path := tmp_path / f"{backend}.json").write_text(store.to_json(report))
        return str(path)

    def run(measured, *options, swapped=False):
        estimate = save("offline", dict.fromkeys(("near", "far", "other", "lost"), LAUNCH))
        pair = [estimate, measured if isinstance(measured, str) else save("msprof", measured)]
        assert main(["compare", *pair[:: -1 if swapped else 1], *options]) == 0
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("swapped", [False, True])
def test_the_error_of_each_kernel_is_printed_and_gates_nothing(compare, swapped):
    measured = {
        "near": replace(SIMULATED, cycles=20_000),
        "far": replace(SIMULATED, cycles=4_500),
        "other": replace(SIMULATED, tensors={"X": TensorInfo((8, 128), "bfloat16")}),
        "lost": Case("t", "timeout"),
    }
    pytest.LineMatcher(compare(measured, swapped=swapped).splitlines()).fnmatch_lines(
        [
            "far *~18,000 cycles * 4,500 cycles *+300.0%*",
            "near *~18,000 cycles *20,000 cycles *-10.0%*",
            "other: another launch was measured: X bfloat16*8x128*",
            "lost: not measured (timeout)",
            "the median error of 2 cases is 2.56x; 1 within 2x",
        ]
    )


def test_a_devices_table_is_matched_by_name_grid_and_shape(compare, tmp_path, capsys):
    tasks = [task("near", 8), task("near", 99, shape="4096,128"), task("far", 8, programs=48)]
    main(["diagnose", str(write_summary(tmp_path / "op_summary.csv", tasks)), "--json"])
    (path := tmp_path / "device.json").write_text(capsys.readouterr().out)
    near, far, *_ = json.loads(compare(str(path), "--json"))["kernels"]
    assert (near["estimated"], near["measured"], near["unit"], near["percent"]) == (10, 8, "us", 25)
    assert (far["ratio"], far["note"]) == (None, "another launch was measured: 48 programs, not 40")


@pytest.mark.parametrize(("dtype", "ratio"), [("FLOAT", None), ("65535", 1.25)])
def test_a_table_of_another_dtype_is_another_launch(compare, tmp_path, capsys, dtype, ratio):
    tasks = [task("near", 8, **{"Input Data Types": dtype})]
    main(["diagnose", str(write_summary(tmp_path / "op_summary.csv", tasks)), "--json"])
    (path := tmp_path / "device.json").write_text(capsys.readouterr().out)
    assert json.loads(compare(str(path), "--json"))["kernels"][0]["ratio"] == ratio
