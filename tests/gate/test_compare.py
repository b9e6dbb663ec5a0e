import json
from dataclasses import replace

import pytest
from support.synthetic import case, overflowing, report, row

from pytest_triton_sim import reports
from pytest_triton_sim.cli import main
from pytest_triton_sim.model import HotLine


@pytest.fixture
def compare(tmp_path, capsys):
    def run(old, new, *options, status=0):
        paths = [tmp_path / "old.json", tmp_path / "new.json"]
        for path, whole in zip(paths, (old, new), strict=True):
            reports.write("json", path, whole)
        assert main(["compare", *map(str, paths), *options]) == status
        out, err = capsys.readouterr()
        return json.loads(out)["kernels"] if options else " ".join((out + err).split())

    return run


def with_lines(cycles, *lines):
    hot = tuple(
        HotLine("vector", "op.py", at, spent, 0.1, False, text) for at, spent, text in lines
    )
    return report(row("k", case(cycles, hot_lines=hot)))


def test_a_bottleneck_that_moved(compare):
    old, new = report(row("k", case(2000, "scalar-lowering"))), report(row("k", case(500)))
    (change,) = compare(old, new, "--json")
    assert (change["before"]["cycles"], change["after"]["cycles"]) == (2000, 500)
    assert (change["outcome"], change["percent"], change["bottleneck_moved"]) == (
        "faster",
        -75,
        True,
    )
    text = compare(old, new)
    assert "ops/norm.py::k: ~2,000 cycles -> ~500 cycles (down ~75.0%)" in text
    assert (
        "moved from suspected scalar-lowering (SCALAR on Vector) to suspected memory-bound" in text
    )
    assert "down ~800 Vector norm.py:11 gone offsets = " in text


def test_lines_are_matched_by_text_not_number(compare):
    old = with_lines(900, (5, 100, "a = f(x)"), (6, 300, "x = load()"), (9, 300, "x = load()"))
    new = with_lines(950, (5, 40, "b = g(x)"), (6, 100, "a=f(x)"), (7, 350, "x = load()"))
    (change,) = compare(old, new, "--json")
    keys = ("text", "lines_before", "lines_after", "before", "after")
    assert [[line[key] for key in keys] for line in change["lines"]] == [
        ["x = load()", [6, 9], [7], 600, 350],
        ["b = g(x)", [], [5], 0, 40],
    ]
    assert (change["outcome"], change["bottleneck_moved"]) == ("slower", False)


def test_kernels_that_came_went_stayed_or_do_not_compare(compare):
    same, helper = row("same", case()), row("helper", status="inlined")
    old = report(same, helper, row("gone", case()), row("grown", case()), row("lost", case()))
    grown = row("grown", case(9000, "scalar-lowering", shape={"M": 1}))
    new = report(same, helper, row("new", case()), grown, row("lost", status="not-triggered"))
    found = {each["id"].partition("::")[2]: each for each in compare(old, new, "--json")}
    assert {name: each["outcome"] for name, each in found.items()} == {
        "same": "unchanged",
        "helper": "not-compared",
        "new": "added",
        "gone": "removed",
        "grown": "not-compared",
        "lost": "not-compared",
    }
    assert [found["grown"][key] for key in ("percent", "bottleneck_moved", "lines")] == [
        None,
        None,
        [],
    ]
    text = compare(old, new)
    assert "grown: not compared, the shapes differ (M=64 before, M=1 now)" in text
    assert "lost: not compared, not measured now (not-triggered)" in text


def test_an_overflow_that_was_fixed(compare):
    text = compare(report(row("k", overflowing())), report(row("k", case())))
    assert (
        "failed -> ~1,000 cycles the bottleneck moved from ub-overflow to suspected memory" in text
    )


def test_captures_without_elapsed_cycles_still_compare_by_rule_and_line(compare):
    old, new = (
        report(row("k", case(None, rule, "simulator"))) for rule in ("scalar-lowering", None)
    )
    text = compare(old, new)
    assert "no elapsed cycles" in text
    assert "moved from scalar-lowering (SCALAR on Vector) to no finding (VECTOR on Vector)" in text
    assert "~" not in text


def test_a_change_of_compiler_is_named(compare):
    old = report(row("k", case()))
    new = replace(old, toolchain={**old.toolchain, "triton-ascend": "3.2.1"})
    assert "triton-ascend 3.2.0 -> 3.2.1" in compare(old, new)


@pytest.mark.parametrize("fields", [{"backend": "board"}, {"soc": "Ascend910B4"}])
def test_another_kind_of_measurement_or_chip_is_refused(compare, fields):
    old = report(backend="msprof")
    assert "do not compare" in compare(old, replace(old, **fields), status=2)


@pytest.mark.parametrize(
    ("cycles", "listed", "said"),
    [
        ((500, 50, 5), ["faster"], "k, other variants: 2 faster"),
        ((500, 200, 90), ["faster", "slower"], "k, other variants: 1 slower"),
        ((2000, 200, 10), ["slower"], "k, other variants: 1 slower, 1 unchanged"),
    ],
)
def test_a_variant_without_a_diagnosis_is_listed_only_if_it_alone_is_slower(
    compare, cycles, listed, said
):
    def variants(*every):
        cases = (case(each, id=f"test[{n}]", explained=not n) for n, each in enumerate(every))
        return report(row("k", *cases))

    old, new = variants(1000, 100, 10), variants(*cycles)
    assert [each["outcome"] for each in compare(old, new, "--json")] == listed
    assert said in compare(old, new)
