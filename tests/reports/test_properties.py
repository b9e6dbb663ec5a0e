"""Whatever the outcomes, the gate's promises hold."""

import json
from dataclasses import replace

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import schema, synthetic

from pytest_triton_sim.gate.difference import difference
from pytest_triton_sim.gate.merge import merge
from pytest_triton_sim.gate.obligations import FAIL_ON, judge
from pytest_triton_sim.gate.verdict import conclude
from pytest_triton_sim.model import MEASURED, OUTSIDE_TOTAL, WORST_FIRST
from pytest_triton_sim.reports import changes, markdown, store, terminal
from pytest_triton_sim.reports.text import columns

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=80,
    suppress_health_check=list(HealthCheck),
)
shared = {
    "id": st.sampled_from(["test_a", "test_b"]),
    "config": st.sampled_from([None, "A", "B"]),
    "shape": st.sampled_from([{}, {"M": 64}]),
    "max_cycles": st.sampled_from([None, None, 500]),
}
cases = st.one_of(
    st.builds(
        synthetic.case,
        st.sampled_from([None, 0, 100, 1000, 10**12]),
        st.sampled_from([None, "memory-bound", "cube-waits-for-vector"]),
        st.sampled_from(["estimate", "simulator"]),
        reliable=st.sampled_from([True, True, False]),
        shrunk=st.sampled_from([False, False, True]),
        **shared,
    ),
    st.builds(synthetic.unmeasured, st.sampled_from(["failed", "timeout"]), **shared),
    st.builds(synthetic.overflowing, **shared),
)
texts = st.builds(str.__mul__, st.text("k层 /:\n\x1b", min_size=1, max_size=8), st.integers(1, 30))


@st.composite
def reports(draw, names=None):
    rows = []
    for number in range(draw(st.integers(0, 6))):
        own = draw(st.lists(cases, max_size=3))
        bare = [status for status in WORST_FIRST if status not in MEASURED]
        status = None if own else draw(st.sampled_from(bare))
        name = f"k{number}" + ("" if names is None else draw(names))
        rows.append(synthetic.row(name, *own, file=f"op{number % 2}.py", status=status))
    return synthetic.report(
        *rows,
        fail_under=draw(st.sampled_from([None, 0, 50, 100])),
        interrupted=draw(st.sampled_from([False, False, False, True])),
    )


def against(whole, baseline, fail_on=()):
    terms = synthetic.terms(baseline)
    rows = tuple(judge(row, terms, fail_on) for row in whole.kernels)
    gate = replace(whole.gate, fail_on=tuple(fail_on))
    return conclude(replace(whole, gate=gate, kernels=rows, baseline=terms))


@seeded
@given(reports(), reports())
def test_green_can_be_trusted(run, baseline):
    whole = against(run, baseline)
    assert [(r.id, r.status) for r in whole.kernels] == [(r.id, r.status) for r in run.kernels]
    counted = [row for row in whole.kernels if row.status not in OUTSIDE_TOTAL]
    measured = sum(row.status in MEASURED for row in counted)
    required = whole.gate.fail_under
    covered = measured > 0 if required is None else 100 * measured >= required * (len(counted) or 1)
    is_related = any(row.status != "missing" for row in baseline.kernels)
    sound = not any(row.status == "missing" or row.failures for row in whole.kernels)
    assert whole.gate.passed == (covered and sound and is_related and not whole.interrupted)
    assert whole.gate.passed != bool(whole.gate.reasons)


@seeded
@given(reports())
def test_no_conclusion_with_a_row_missing(whole):
    assert {each.operator for each in whole.conclusions} == {
        row.file for row in whole.kernels if row.status != "inlined"
    }
    for each in whole.conclusions:
        rows = {row.id: row for row in whole.kernels if row.file == each.operator}
        if whole.interrupted or {"missing", "deselected"} & {r.status for r in rows.values()}:
            assert each.withheld
        if each.withheld:
            assert (each.kernel, each.rule, each.point, each.next_step) == (None, None, None, "")
        else:
            assert any(case.id == each.case and case.reliable for case in rows[each.kernel].cases)
        left = {row.id for row in rows.values() if row.status not in (*MEASURED, "inlined")}
        assert left <= set(each.unmeasured)


@seeded
@given(reports(), st.lists(st.integers(0, 2), min_size=6, max_size=6))
def test_any_split_merges_back(whole, owners):
    def shard(number):
        rows = (
            row if owner == number else replace(row, status="deselected", reason="", cases=())
            for row, owner in zip(whole.kernels, owners, strict=False)
        )
        return conclude(replace(whole, kernels=tuple(rows)))

    merged = merge([shard(number) for number in range(3)])
    assert (merged.gate, merged.conclusions) == (whole.gate, whole.conclusions)
    assert [row.cases for row in merged.kernels] == [row.cases for row in whole.kernels]


@seeded
@given(reports(), reports(), st.sets(st.sampled_from(FAIL_ON)), st.randoms(use_true_random=False))
def test_shards_that_split_the_drivers_never_pass_what_the_whole_fails(
    run, baseline, fail_on, random
):
    def named(row):
        cases = (replace(c, id=f"{c.id}[{n}]", config=None) for n, c in enumerate(row.cases))
        return synthetic.row(row.name, *cases, file=row.file) if row.cases else row

    def part(row, number):
        own = [case for case in row.cases if owners[case.id] == number]
        status = "not-triggered" if row.cases and not own else None if own else row.status
        return synthetic.row(row.name, *own, file=row.file, status=status)

    run, baseline = (replace(r, kernels=tuple(map(named, r.kernels))) for r in (run, baseline))
    owners = {case.id: random.randrange(2) for row in run.kernels for case in row.cases}
    shards = [replace(run, kernels=tuple(part(row, n) for row in run.kernels)) for n in range(2)]
    whole = against(run, baseline, fail_on)
    merged = merge([against(shard, baseline, fail_on) for shard in shards])
    assert merged.gate.passed == whole.gate.passed
    assert [bool(r.failures) for r in merged.kernels] == [bool(r.failures) for r in whole.kernels]


@seeded
@given(reports(), reports())
def test_no_kernel_without_a_row_in_any_format(tmp_path_factory, run, baseline):
    whole = against(run, baseline)
    data = json.loads(store.to_json(whole))
    schema.validate(data)
    (path := tmp_path_factory.getbasetemp() / "report.json").write_text(json.dumps(data), "utf-8")
    assert store.load(path) == whole
    table, comment = (
        [line.text.split()[:2] for line in terminal.render(whole)],
        markdown.render(whole),
    )
    for row in whole.kernels:
        assert [row.name, row.status] in table
        assert f"| `{row.name}` |" in comment
    changed = difference(baseline, whole)
    assert {each.id for each in changed.kernels} == {r.id for r in whole.kernels + baseline.kernels}
    assert max(map(columns, changes.render(changed))) <= 100


@seeded
@given(reports(texts), texts, st.booleans(), st.sampled_from([60, 80, 100]))
def test_no_line_is_too_wide(whole, text, verbose, width):
    whole = conclude(replace(whole, problems=(text,), soc=text))
    for line in terminal.render(whole, verbose, width):
        assert columns(line.text) <= width
        assert line.text.isprintable()
