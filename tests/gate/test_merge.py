import json

import pytest
from support import schema
from support.synthetic import case, report, row, unmeasured

from pytest_triton_sim import reports
from pytest_triton_sim.cli import main
from pytest_triton_sim.gate.merge import merge
from pytest_triton_sim.model import DriverFailure, Drivers
from pytest_triton_sim.reports import destinations, store

A, B, IDLE = row("a", case(100)), row("b", case(900)), row("idle", status="not-triggered")


def shard(*selected, **fields):
    rows = (
        each if each in selected else row(each.name, status="deselected") for each in (A, B, IDLE)
    )
    return report(*rows, **fields)


@pytest.fixture
def run(tmp_path, capsys):
    def run(shards, *options):
        paths = [tmp_path / f"{number}.json" for number in range(len(shards))]
        for path, each in zip(paths, shards, strict=True):
            reports.write("json", path, each)
        return main(["merge", *map(str, paths), *options]), *capsys.readouterr()

    return run


def test_shards_add_up_to_the_serial_run(run):
    shards = [shard(A), shard(B), shard(IDLE)]
    assert shards[0].conclusions[0].withheld
    assert not shards[2].gate.passed
    status, out, err = run(shards, "--json")
    schema.validate(json.loads(out))
    assert (status, out, err) == (0, store.to_json(shard(A, B, IDLE)), "")


def test_the_strictest_coverage_holds_unless_another_is_given(run):
    shards = [shard(A, fail_under=50), shard(B, IDLE, fail_under=70)]
    status, out, _ = run(shards)
    assert status == 1
    assert "coverage is 66.6% (2 of 3), under the required 70%" in out
    assert run(shards, "--fail-under=60")[0] == 0


def test_a_kernel_that_no_shard_selected(run):
    status, out, err = run([shard(A), shard(IDLE)])
    assert status == 0
    assert "withheld: b is deselected" in out
    assert "no shard selected ops/norm.py::b" in err
    status, out, _ = run([shard(A), shard(IDLE)], "--require-all")
    assert status == 1
    assert "1 kernel missing: ops/norm.py::b" in out


@pytest.mark.parametrize(
    "fields",
    [
        {"problems": ("op.py:1: invalid syntax",)},
        {"interrupted": True},
        {"drivers": Drivers(True, ("t",), (DriverFailure("t", "boom"),))},
    ],
)
def test_a_real_fault_of_one_shard_fails_the_whole_once(fields):
    assert len(merge([shard(A), shard(B, **fields), shard(IDLE, **fields)]).gate.reasons) == 1


def merged(*versions):
    forward, backward = (merge([report(v) for v in order]) for order in (versions, versions[::-1]))
    assert forward.gate.passed == backward.gate.passed
    assert forward.kernels[0].status == backward.kernels[0].status
    return forward.kernels[0]


@pytest.mark.parametrize(
    "other",
    [
        row("a", status="not-triggered", failures=("has a baseline but was not measured",)),
        row("a", status="missing"),
        row("a", status="excluded"),
        row("a", unmeasured("timeout")),
        row("a", unmeasured("failed", id="broke_on_the_way", shape={}, grid=())),
        row("a", case(5, shrunk=True), failures=("has a baseline but was not measured",)),
    ],
)
def test_a_measurement_wins(other):
    assert merged(other, A) == A


def test_a_failure_is_not_lost_to_a_second_measurement():
    slow = row("a", case(500), failures=("slower",))
    assert merged(A, slow) == slow


def test_without_a_measurement_the_worst_stands():
    statuses = ("deselected", "not-triggered", "failed")
    assert merged(*(row("a", status=status) for status in statuses)).status == "failed"


def test_the_cases_of_shards_that_split_the_tests_are_joined():
    whole = merged(A, row("a", unmeasured("timeout", id="test_large"), failures=("budget",)))
    assert (whole.status, len(whole.cases), whole.failures) == ("timeout", 2, ("budget",))


def test_different_compilers_are_both_named():
    shards = [shard(A, toolchain={"CANN": "8.5"}), shard(B, toolchain={"CANN": "9.0"})]
    assert merge(shards).toolchain == {"CANN": "8.5 and 9.0"}


def test_reports_are_written_even_when_the_gate_fails(run, tmp_path):
    options = [f"--report={kind}:{tmp_path / kind}" for kind in destinations.KINDS]
    assert run([shard(IDLE)], *options)[0] == 1
    for kind in destinations.KINDS:
        assert "nothing was measured" in (tmp_path / kind).read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("fields", "options", "said"),
    [
        ({"backend": "msprof"}, [], "1.json is from the msprof back end, not offline"),
        ({"soc": "Ascend910B4"}, [], "1.json is from Ascend910B4, not Ascend910B1"),
        ({"schema": 2}, [], "1.json has schema 2"),
        ({}, ["--fail-under=nan"], "from 0 to 100"),
        ({}, ["--report=pdf:out.pdf"], "json, markdown, html"),
    ],
)
def test_bad_input(run, fields, options, said):
    status, out, err = run([shard(A), shard(B, **fields)], "--json", *options)
    assert (status, out) == (2, "")
    assert said in err
