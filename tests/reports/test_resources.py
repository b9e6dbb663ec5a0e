"""How reports show rates, the cache, the roofline, UB, a line's pipes and the time axis."""

import re
from dataclasses import replace

import pytest
from support.synthetic import FILE, THROUGHPUT, UB_MAP, WORK, case, report, row

from pytest_triton_sim.diagnosis.sentences import worded
from pytest_triton_sim.model import Finding, TimeAxis, UbBuffer
from pytest_triton_sim.reports import html, markdown, roofline, terminal, ub_chart

NEAR = worded(Finding("near-limit", 1.0, 1.3, figures={"kind": "memory"}))


def timed(mib=90, cold_cycles=30_000, **rates):
    speed = replace(THROUGHPUT, **rates)
    fields = {"id": f"test[{mib}]", "shape": {"mib": mib}, "microseconds": 5.0, "findings": (NEAR,)}
    return case(10_000, throughput=speed, cold_cycles=cold_cycles, **fields)


def from_hbm(mib=204):
    return timed(mib, 10_000, memory="hbm", l2_share=0, gb_per_s=1350, traffic_gb_per_s=1350)


def in_terminal(*cases, verbose=False):
    lines = terminal.render(report(row("k", *cases)), verbose)
    return " ".join(" ".join(line.text for line in lines).split())


def in_markdown(*cases):
    return markdown.render(report(row("k", *cases))).replace("\\", "")


def in_html(*cases):
    page = html.render(report(row("k", *cases))).partition("</style>")[2]
    return " ".join(re.sub("<[^>]*>", " ", page).replace("&#39;", "'").split())


@pytest.mark.parametrize("shown", [in_terminal, in_markdown, in_html])
def test_rates_stand_beside_their_peaks_and_the_cache_that_they_assume(shown):
    text = shown(timed())
    for said in (
        "~5.0 us",
        "~2,350 GB/s (~50% of L2's 4,700)",
        "~0.57 TFLOPS (~10% of Vector's 5.7 in fp32)",
        "assumes that its data is in L2; with a cold L2, ~15.0 us",
        "near-limit: with a warm L2, it is within",
        "near-limit with a warm L2, so there is no next step",
    ):
        assert said in text


def test_a_launch_that_outgrows_l2_is_held_against_hbm():
    text = in_terminal(from_hbm())
    assert "~1,350 GB/s (~75% of HBM's 1,800)" in text
    assert "its data outgrows L2" in text
    assert "warm" not in text


def test_cases_with_the_same_findings_each_say_their_speed():
    text = in_terminal(timed(), timed(150, gb_per_s=2000, l2_share=0.44), from_hbm())
    assert all(said in text for said in ("~2,350 GB/s", "~1,350 GB/s"))
    assert "mib=150: ~5.0 us, ~2,000 GB/s if L2 holds ~44% of its data, and ~15.0 us cold" in text


def test_repeated_transfers_and_integer_products_are_named():
    text = in_terminal(timed(traffic_gb_per_s=4230, unit="cube", element="i8", tflops=182))
    assert "~4,230 GB/s counting every transfer (~90% of L2's 4,700)" in text
    assert "~182 TOPS (~50% of Cube's 364 in int8)" in text


@pytest.mark.parametrize("shown", [in_terminal, in_html])
def test_a_measurement_has_its_time_and_no_rates(shown):
    text = shown(case(evidence="simulator", microseconds=2.5))
    assert "2.5 us" in text
    assert not re.search("~|GB/s|TFLOPS|L2", text)


@pytest.mark.parametrize("rates", [{"peaks": {}}, {"gb_per_s": 0}, {"tflops": 1e308}])
def test_odd_rates_in_a_stored_report_are_shown(rates):
    assert not re.search(r"\d{3,}%", in_html(timed(**rates)).replace("100%", ""))


def test_the_roofline_has_units_and_the_chips_roofs():
    product = timed(unit="cube", element="f32", tflops=47, peaks=THROUGHPUT.peaks | {"cube": 91})
    rows = [row("sum", timed()), row("product", product), row("copy", timed(tflops=0))]
    plot = roofline.plot(rows)
    roofs = {roof.label: roof for roof in plot.roofs}
    assert list(roofs) == [
        *("L2, 4,700 GB/s", "HBM, 1,800 GB/s"),
        *("Cube in fp16, 364 TFLOPS", "Cube in fp32, 91 TFLOPS", "Vector in fp32, 5.7 TFLOPS"),
    ]
    across, up = ({label: at for at, label in ticks} for ticks in (plot.x_ticks, plot.y_ticks))
    dot = plot.dots[1]  # 20 FLOP for each byte.
    assert across["10"] < dot.x < across["100"]
    assert up["10"] > dot.y > roofs["Cube in fp32, 91 TFLOPS"].end[1] > up["100"]
    assert [each.name for each in plot.left_out] == ["copy"]
    assert "arithmetic intensity (FLOP per byte)" in html.render(report(*rows))


def test_the_map_of_ub_shows_each_tile_with_its_line():
    text = in_html(case(work=WORK, ub_map=UB_MAP))
    assert "1 KiB x 2 fp32[256] 12 x = tl.load(x_ptr + offsets)" in text
    assert "4 KiB of 192 KiB" in text


def test_the_map_of_ub_folds_tiles_that_are_too_small_to_see():
    tiny = UbBuffer((4000,), 4, (1,), "f32", FILE, 13)
    ub_map = replace(UB_MAP, buffers=(*UB_MAP.buffers, tiny, tiny), smaller=3)
    chart = ub_chart.chart(row("k", case()), case(work=WORK, ub_map=ub_map))
    assert (len(chart.rows), chart.smaller) == (len(UB_MAP.buffers), 5)
    assert [(copy.left, copy.width) for copy in chart.rows[0].copies] == [(0, 25), (50, 25)]


def test_a_line_is_split_by_pipe():
    hot = replace(case().hot_lines[0], pipes={"MTE2": 525, "SCALAR": 175})
    split = case(hot_lines=(hot,))
    assert "4 calls; MTE2 ~75%, SCALAR ~25%) at norm.py:12" in in_terminal(split, verbose=True)
    assert 'title="Vector: MTE2 ~75%, SCALAR ~25%"' in html.render(report(row("k", split)))


@pytest.mark.parametrize("evidence", ["estimate", "simulator"])
def test_a_timeline_has_an_axis_that_says_what_it_leaves_out(evidence):
    is_estimate = evidence == "estimate"
    plain = case(evidence=evidence, microseconds=50.0)
    pipes = {name: replace(pipe, activity="99--9") for name, pipe in plain.vector.pipes.items()}
    axis = TimeAxis((0, 0.25, 39.75, 40), 39 if is_estimate else 0)
    text = in_html(replace(plain, vector=replace(plain.vector, pipes=pipes, axis=axis)))
    assert "0 0.25 39.75 40.00" in text
    assert ("~39.0 us of rounds and programs that are left out" in text) == is_estimate
    assert ("adds ~10.0 us" in text) == is_estimate
