from dataclasses import replace

import pytest
from support.synthetic import case, everything, overflowing, report, row, unmeasured

from pytest_triton_sim.model import Bound, Drivers, Finding
from pytest_triton_sim.reports import terminal
from pytest_triton_sim.reports.text import columns


def lines(whole, **options):
    return [line.text for line in terminal.render(whole, **options)]


def words(whole, **options):
    return " ".join(" ".join(lines(whole, **options)).split())


@pytest.mark.parametrize(
    "said",
    [
        "offline back end, Ascend910B1, triton-ascend 3.2.0",
        "attention.py::_fwd estimated ~48,000 ~3.0x MTE2 ~13% waits ~85% VECTOR ~90% attention.py",
        "norm.py::_fwd estimated ~2,400 ~1.5x - MTE2 ~70% norm.py:12",
        "_guess estimated ~99,000? ~1.5x -",
        "? rests on unreliable inputs",
        "_small estimated ~300* ~1.5x -",
        "_unused not-triggered: why",
        "_hangs timeout: why tried M=128: timeout",
        "log: .triton-sim/big.log",
        "suspected memory-bound, up to ~1.5x faster: its programs read 2 KiB 4.0 times over, using"
        " ~70% of the bandwidth at ops/norm.py:12 x = tl.load(x_ptr + offsets) try: let each",
        "(point 18: Decouple Cube and MTE3 stages) also suspected memory-bound, up to ~1.5x faster",
        "_big (M=64) ub-overflow: needs 262144 bytes of UB, and 196608 are available",
        "ranked by estimates 1. BLOCK=64: ~5,000 cycles 2. BLOCK=32: ~7,000 cycles"
        " - BLOCK=512: ub-overflow",
        "~2,000 -> ~2,400 cycles (up ~20.0%)",
        "_reshaped not compared: the shapes differ (M=64 before, M=32 now)",
        "autotuning is pinned to BLOCK=128",
        "_bwd (M=64) a loop's bound came from a tensor",
        "ops/other.py withheld: _other is deselected",
        "test_norm.py::test_broken KeyError: 'weight'",
        "fused_0 in <generated>",
        "only as drivers: 2 ran on the CPU stand-in, where their assertions are not judged",
        "gate FAILED: 8 of 11 kernels measured (72.7%); baseline: 3 compared, 1 not compared, "
        "4 new, 1 vanished; 1 budget switched off ops/typo.py:3: invalid syntax",
    ],
)
def test_it_says(said):
    assert said in words(everything())


def test_trouble_is_coloured():
    styles = {line.text.split()[0]: line.style for line in terminal.render(everything())[4:18]}
    assert (styles["norm.py::_fwd"], styles["_hangs"], styles["_bwd"]) == ("red", "yellow", None)


def test_a_measurement_is_not_marked_as_an_estimate():
    measured = case(evidence="simulator", capture=".triton-sim/OPPROF_1", log=".triton-sim/1.log")
    whole = report(row("k", measured), backend="msprof", drivers=Drivers(True, ("t",)))
    text = words(whole, verbose=True)
    assert not any(word in text for word in ("~", "suspected", "estimate", "stand-in"))
    assert "MindStudio Insight k .triton-sim/OPPROF_1 log: .triton-sim/1.log" in text


def test_a_capture_alone():
    bare = case(None, evidence="simulator", shape={}, tensors={})
    bare = replace(bare, hot_lines=tuple(replace(h, inclusive=True) for h in bare.hot_lines))
    whole = report(row("add", bare, file="", line=0), soc=None, toolchain={}, drivers=Drivers())
    text = words(whole)
    assert "add profiled - MTE2 70% norm.py:12 (incl.)" in text
    assert "at ops/norm.py:12 (inclusive)" in text
    assert "Vector's summed cycles: MTE2 70%, VECTOR 30%" in text
    assert not any(word in text for word in ("None", "driver", ":0"))


@pytest.mark.parametrize("name", ["k" * 30, "k" * 60, "k" * 89, "核" * 40])
def test_a_long_name_stays_whole_beside_its_status(name):
    shown = lines(report(row(name, case(10**9, "cube-waits-for-vector")), row("b", case())))
    assert any(line.split()[:2] == [name, "estimated"] for line in shown)
    assert any("~3.0x" in line and line.endswith(":14") for line in shown)
    assert max(map(columns, shown)) <= 100


def test_a_line_in_another_file_is_never_shown_as_a_bare_number():
    shown = lines(report(row("k" * 50, case(file="ops/shared_helpers_of_all_kinds.py"))))
    assert shown[4].endswith(" callee")


def test_the_figures_turn_terse_before_a_row_takes_two_lines():
    name = "chunk_kda_fwd_kernel_inter_solve_npu"
    shown = lines(report(row(name, case(12_730_693, "cube-waits-for-vector"))))
    assert (
        " ".join(shown[4].split())
        == f"{name} estimated ~12.7M ~3.0x MTE2 ~13% w~85% VECTOR ~90% :14"
    )
    assert shown[5].startswith("w is the share")


def test_the_pipes_give_way_to_the_bound_on_a_narrow_screen():
    bounded = case(48_000, "cube-waits-for-vector", bound=Bound(4800, "cube", 0.1))
    wide, narrow = (words(report(row("attention", bounded)), width=width) for width in (120, 60))
    assert "~48,000 ~10% cube ~3.0x MTE2 ~13% waits ~85%" in wide
    assert "~48,000 ~10% cube ~3.0x norm.py:14" in narrow
    assert "MTE2" not in narrow


def test_wide_characters_keep_the_columns_aligned():
    shown = lines(report(row("层归一化", case()), row("norm", case())))
    assert {columns(line.partition("MTE2")[0]) for line in shown if "MTE2 ~" in line} == {36}


def test_namesakes_get_as_much_of_their_path_as_tells_them_apart():
    files = ("ops/gla/chunk.py", "ops/kda/chunk.py")
    text = words(report(*(row("fwd", case(), file=file) for file in files), row("bwd", case())))
    for label in ("gla/chunk.py::fwd", "kda/chunk.py::fwd", "bwd"):
        assert f" {label} estimated" in text


def test_a_finding_from_a_hook_may_have_a_rule_alone():
    assert "suspected house-rule" in words(
        report(row("k", case(findings=(Finding("house-rule"),))))
    )


def test_a_case_that_differs_from_the_leading_one_is_told_too():
    other = case(10, "scalar-lowering", id="other", shape={"M": 1})
    text = words(report(row("k", case(), other, unmeasured("timeout", id="third"))))
    assert "k (M=1) suspected scalar-lowering" in text
    assert "timeout: why" in text


def test_hundreds_of_kernels():
    rows = [row(f"k{n}_", case(n + 1, file=f"{n}.py"), file=f"{n}.py") for n in range(300)]
    rows += [row(f"idle{n}_", status="not-triggered") for n in range(100)]
    whole = report(*rows, row("big", overflowing()), row("slow", case(1), failures=("slower",)))
    shown = lines(whole)
    table = [line.split()[0] for line in shown[4:44]]
    assert (table[:3], table[20:22]) == (["slow", "big", "idle0_"], ["k299_", "k298_"])
    assert shown[44] == "... and 82 not-triggered, 280 estimated (see -v, or a report)"
    assert len(shown) < 160
    everyone = words(whole, verbose=True)
    assert all(f"{each.name} {each.status}" in everyone for each in whole.kernels)
    assert "see -v" not in everyone
