"""What loading adds to the report of an earlier release."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from support import schema
from support.synthetic import case, everything, report, row, terms

from pytest_triton_sim.diagnosis import wording
from pytest_triton_sim.diagnosis.configs import flatten
from pytest_triton_sim.gate.merge import merge
from pytest_triton_sim.model import Change, LaunchCost, Spent
from pytest_triton_sim.reports import store
from pytest_triton_sim.reports.upgrade import upgrade

SECOND_RELEASE = Path(__file__).parent / "fixtures" / "second_release.json"


def test_a_current_report_stays_as_it_is():
    assert upgrade(everything()) == everything()


@pytest.mark.parametrize(
    ("label", "settings"),
    [
        ("default", {}),
        ("B=256", {"B": "256"}),
        ("B=256, num_warps=4", {"B": "256", "num_warps": "4"}),
        ("TILE=(16, 32), B=1", {"TILE": "(16, 32)", "B": "1"}),
        ("ORDER=rows, then columns, B=1", {"ORDER": "rows, then columns", "B": "1"}),
        ("TILE=Tile(m=1, n=[2, 3]), B=1", {"TILE": "Tile(m=1, n=[2, 3])", "B": "1"}),
        ("NAMES=['(', 'a, b=c'], B=1", {"NAMES": "['(', 'a, b=c']", "B": "1"}),
    ],
)
def test_a_label_becomes_settings_wherever_a_report_has_one(label, settings):
    spent = Spent(1, 1000, "", (LaunchCost(1, 1000, config=label),))
    old = report(row("k", case(config=label, config_settings=None, spent=spent)))
    new = upgrade(replace(old, baseline=terms(old)))
    for (read,) in (new.kernels[0].cases, new.baseline.kernels[0].cases):
        assert read.config_settings == read.spent.distinct[0].config_settings == settings


def test_every_config_of_a_stored_report_gets_its_settings():
    configs = flatten(store.load(schema.FIRST_RELEASE).rows["ops/matmul.py::_matmul"].cases)
    assert [each.config_settings["BLOCK"] for each in configs] == ["32", "64", "512"]
    second = store.load(SECOND_RELEASE)
    assert second.rows["ops.py::tuned"].cases[0].config_settings == {"B": "1024"}
    assert second.baseline.by_id["ops.py::tuned"].cases[0].config_settings == {"B": "256"}


@pytest.mark.parametrize(
    ("id", "run_id"),
    [("t.py::test#2", "t.py::test"), ("bench.py#12", "bench.py"), ("t.py::t[#2]", "t.py::t[#2]")],
)
def test_a_numbered_case_learns_the_id_of_its_run(id, run_id):
    (read,) = upgrade(report(row("k", case(id=id)))).kernels[0].cases
    assert (read.id, read.run_id) == (id, run_id)


def test_only_an_estimate_without_a_version_is_from_model_1():
    assert store.load(schema.FIRST_RELEASE).toolchain["model"] == "1"
    assert store.load(SECOND_RELEASE).toolchain["model"] == "2"
    assert upgrade(report(backend="msprof", toolchain={"CANN": "8.5"})).toolchain == {"CANN": "8.5"}
    assert upgrade(report(toolchain={})).toolchain == {}


def test_the_comparisons_of_the_first_release_keep_their_figures_and_counts():
    old = store.load(schema.FIRST_RELEASE)
    (slower,) = old.rows["ops/norm.py::_fwd"].cases
    assert wording.change(slower, slower.baseline) == "~2,000 -> ~2,400 cycles (up ~20.0%)"
    reshaped = old.rows["ops/norm.py::_reshaped"]
    assert reshaped.uncompared == ("the shapes differ (M=64 before, M=32 now)",)
    gate = merge([old]).gate
    assert (gate.compared, gate.uncompared, gate.new) == (3, 1, 4)
    assert list(gate.reasons) == json.loads(schema.FIRST_RELEASE.read_bytes())["gate"]["reasons"]


def test_a_config_that_is_not_the_best_is_not_counted_as_uncompared():
    best = case(500, config="B=2", baseline=Change(500, 0))
    other = case(900, config="B=1", baseline=Change(900, None, "not measured now"))
    old = replace(report(), kernels=(replace(row("k", best), cases=(other, best)),))
    assert upgrade(old).kernels[0].uncompared == ()
