"""The history of a kernel, from synthetic reports."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from support import synthetic

from pytest_triton_sim import cli
from pytest_triton_sim.diagnosis.notes import word_note
from pytest_triton_sim.diagnosis.sentences import worded
from pytest_triton_sim.errors import UserError
from pytest_triton_sim.gate import verdict
from pytest_triton_sim.history import store, versions
from pytest_triton_sim.history.tried import without_tried_advice
from pytest_triton_sim.model import (
    Bound,
    Driver,
    Finding,
    Footprint,
    Note,
    Operator,
    OperatorStep,
    Reference,
    Source,
    Verification,
)
from pytest_triton_sim.reports import brief

ID, DRIVER = f"{synthetic.FILE}::kernel", "test_norm.py::test_norm"
LOAD, OFFSETS = "tl.load(x_ptr + offsets)", "tl.arange(0, BLOCK)"


def finding(rule, gain, line=12, **figures):
    return worded(Finding(rule, 0.5, file=synthetic.FILE, line=line, gain=gain, figures=figures))


SCALAR = finding("scalar-lowering", 4, kind="addresses", elements=9)
REPEATED = finding("repeated-loads", 2, line=13, kind="loop", tensor="w_ptr")
LARGER = finding(
    "small-transfers", 3, each="round", ub=0.1, settings="BLOCK=8", name="BLOCK", now=1, then=8
)


def version(cycles=100_000, edit=("", ""), findings=(SCALAR, REPEATED), verified=True, block=1):
    checked = Verification(DRIVER, "it differs") if verified is not None else None
    case = synthetic.case(cycles, findings=findings, constexprs={"BLOCK": block})
    case = replace(case, verified=verified, verification=checked)
    source = Source(synthetic.FILE, synthetic.FIRST_LINE, synthetic.SOURCE.replace(*edit))
    return synthetic.report(synthetic.row("kernel", case, sources=(source,)))


@pytest.fixture
def run(tmp_path):
    """Adds a report to the history. Returns the report as it is shown, and its brief."""

    def run(report):
        history = store.add_run(tmp_path / store.FOLDER, report)
        shown = without_tried_advice(report, history)
        assert shown.gate == report.gate
        return shown, json.loads(brief.render(shown, history))

    return run


@pytest.fixture
def listed(tmp_path, capsys):
    def listed(*arguments):
        assert cli.main(["history", f"--dir={tmp_path}", *arguments]) == 0
        text = capsys.readouterr().out
        return json.loads(text) if "--json" in arguments else text

    return listed


def next_of(shown):
    return shown[1]["operators"][0]["next"]


def test_only_a_change_of_the_kernel_or_its_settings_adds_a_version(run, listed):
    run(version(verified=None))
    assert run(version())[1]["changed"] == []
    run(version(edit=("offsets", "at"), verified=None))
    run(version(edit=("    x = ", "    # Why.\n    x = "), verified=None))
    assert [(each["version"], each["verdict"]) for each in listed("--json")] == [(1, "verified")]

    changed = run(version(50_000, block=4))[1]["changed"]
    assert changed == [
        {"kernel": ID, "what": "lines +0 -1, BLOCK 1 -> 4", "cycles_before": 100_000}
        | {"cycles": 50_000}
    ]
    run(version(10_000, ("tl.exp(y)", "y"), verified=False))
    found = [(x["kernel"], x["cycles"], x["rule"], x["best"]) for x in listed("kernel", "--json")]
    assert found == [(ID, n, "scalar-lowering", n == 50_000) for n in (100_000, 50_000, 10_000)]
    text = listed(ID)
    assert "best verified: version 2, ~50,000 cycles, with BLOCK=4" in text
    assert text.endswith("tl.store(out_ptr + offsets, tl.exp(y))\n")


@pytest.mark.parametrize(
    ("changed", "is_withdrawn"),
    [
        (version(edit=(LOAD, "tl.load(x_ptr + offsets // 1)")), True),
        (version(120_000, edit=(f"+ {OFFSETS}", f"- {OFFSETS}")), True),
        (version(edit=(OFFSETS, f"{OFFSETS}.to(tl.int32)")), False),
        (version(50_000, edit=(LOAD, "tl.load(x_ptr + offsets // 1)")), False),
        (version(edit=(LOAD, "tl.load(x_ptr + offsets // 1)"), verified=False), False),
        (version(edit=("tl.exp(y)", "y")), False),
        (version(edit=(OFFSETS, "tl.arange(1, BLOCK)")), False),
        (version(block=2), False),
    ],
    ids=[
        "the line",
        "its operand",
        "more in its operand",
        "a gain",
        "wrong",
        "another line",
        "a number",
        "a setting",
    ],
)
def test_advice_that_was_followed_in_vain_does_not_come_back(run, changed, is_withdrawn):
    run(version())
    run(changed)
    report, shown = run(version())  # The edit is undone.
    expected = "repeated-loads" if is_withdrawn else "scalar-lowering"
    assert (report.conclusions[0].rule, shown["operators"][0]["next"]["rule"]) == (expected,) * 2
    # The gate may fail on a rule, so the finding stays.
    kept = {each.rule: each.tried for each in report.kernels[0].cases[0].findings}
    assert kept == {"scalar-lowering": is_withdrawn, "repeated-loads": False}


@pytest.mark.parametrize(("block", "action"), [(8, "stop"), (2, "edit")])
def test_a_setting_counts_as_tried_only_at_the_advised_value(run, block, action):
    run(version(findings=(LARGER,)))
    run(version(findings=(), block=block))
    shown = run(version(findings=(LARGER,)))
    assert next_of(shown)["action"] == action
    assert ("won nothing" in shown[0].conclusions[0].summary) == (action == "stop")
    assert bool(shown[0].conclusions[0].next_step) == (action == "edit")


def test_the_same_advice_does_not_come_back_under_another_rule(run):
    figures = {"kind": "computed", "tensor": "X", "verb": "read", "bursts": 9}
    findings = SCALAR, finding("scattered-access", 1.3, **figures)
    run(version(findings=findings))
    shown = run(version(edit=(LOAD, "tl.load(x_ptr + offsets // 1)"), findings=findings))
    assert next_of(shown)["action"] == "stop"


def test_a_change_around_a_kernel_that_breaks_or_mends_it_is_a_version(run, listed):
    for verified in (True, False):
        run(version(verified=verified))
    run(version(findings=(finding("out-of-bounds", None),), verified=None))
    run(version(verified=None))
    verdicts = [each["verdict"] for each in listed("--json")]
    assert verdicts == ["verified", "wrong", "failed", "unverified"]


def with_case(report, **changes):
    (row,) = report.kernels
    return synthetic.report(replace(row, cases=(replace(row.cases[0], **changes),)))


def test_a_verdict_is_not_lent_to_code_that_was_not_verified(run, listed):
    for verified, digest in ((True, "EPS = 0.1"), (None, "EPS = 0.1"), (None, "EPS = 7")):
        driver = Driver(DRIVER, "test", operator_digest=digest)
        run(with_case(version(verified=verified), driver=driver))
    assert [each["verdict"] for each in listed("--json")] == ["verified", "unverified"]


@pytest.mark.parametrize("kind", ["cures-out-of-time", "what-if-too-long"])
@pytest.mark.parametrize("rule", [None, "memory-bound"])
def test_a_search_that_was_cut_short_does_not_say_that_there_is_no_cure(run, kind, rule):
    findings = tuple(Finding(each, 0.5, message="it is busy") for each in filter(None, [rule]))
    note = word_note(Note(kind))
    report, shown = run(with_case(version(findings=findings), cut_short=kind))
    why, (conclusion,) = shown["operators"][0]["next"]["why"], report.conclusions
    assert note in why
    assert "know no cure" not in why
    assert "not every cure was tried" in conclusion.summary
    assert "no next step" not in conclusion.summary


def test_work_that_is_left_out_is_to_be_put_back_unless_that_is_the_undoing(run):
    def reading(size, edit=("", "")):
        report = version(edit=edit, verified=None)
        work = replace(synthetic.WORK, footprints={"x_ptr": Footprint(1000, size, 0)})
        cases = (replace(report.kernels[0].cases[0], work=work),)
        return replace(report, kernels=(replace(report.kernels[0], cases=cases),))

    run(reading(500))
    run(reading(1000, ("(y)", "(y + x)")))
    assert next_of(run(reading(500)))["action"] == "edit"
    assert next_of(run(reading(100, ("(y)", "(y + 1)"))))["action"] == "undo"


def test_a_fault_is_never_withdrawn(run):
    figures = {"kind": "lanes", "program": 0, "element": 1, "tensor": "X"}
    race = finding("race", None, **figures)
    run(version(findings=(race,)))
    step = next_of(run(version(findings=(race,), edit=(LOAD, "tl.load(x_ptr)"))))
    assert (step["action"], step["do"]) == ("fix", race.advice)


def test_a_slower_edit_is_to_be_undone_until_it_is(run):
    run(version())
    for _ in range(2):
        assert next_of(run(version(150_000, block=2)))["action"] == "undo"
    assert next_of(run(version()))["action"] == "edit"


def test_a_verified_version_is_not_given_up_for_a_faster_one_that_was_not(run):
    run(version(verified=None))
    assert next_of(run(version(150_000, block=2)))["action"] == "edit"


def with_operator(report, torch_steps, cycles, digest):
    """Makes the kernel a step of an operator, which has a finding on torch's steps."""
    own = OperatorStep("kernel", "kernel", "ops.py", 3, 100_000, kernel=ID)
    others = [OperatorStep("torch", name, "ops.py", 2, 1) for name in torch_steps]
    work = finding("torch-work", 2, steps="copy", lines="line 2", hosts="kernel")
    origin = Driver(DRIVER, "test", operator_digest=digest)
    operator = Operator("ops.py::op", DRIVER, cycles, (own, *others), findings=(work,))
    return verdict.conclude(replace(report, operators=(replace(operator, origin=origin),)))


def test_an_operators_advice_is_withdrawn_too(run, listed):
    report = version(findings=())
    assert next_of(run(with_operator(report, ["copy"], 200_000, "a")))["rule"] == "torch-work"
    assert next_of(run(with_operator(report, [], 250_000, "b")))["action"] == "undo"
    step = next_of(run(with_operator(report, ["copy"], 200_000, "a")))
    assert step["action"] == "stop"
    assert len(listed("--json")) == 1  # The kernel itself has not changed.
    assert "torch-work was followed, and won nothing" in step["why"]


@pytest.mark.parametrize("speedup", [0.65, 1.5])
def test_a_stop_speaks_of_the_whole_operator(run, speedup):
    report = with_operator(version(findings=()), ["copy"], 200_000, "a")
    bound, model = Bound(78_000, "memory", 0.39), Reference(round(200_000 * speedup), speedup)
    operator = replace(report.operators[0], findings=(), bound=bound, reference=model)
    why = next_of(run(replace(report, operators=(operator,))))["why"]
    assert "the whole is at ~39% of its bound" in why
    assert ("it is slower than its Model" in why) == (speedup < 1)


def test_a_devices_noise_is_no_edit_of_an_operator(run):
    for cycles in (200_000, 230_000):
        report = with_operator(with_case(version(findings=()), evidence="board"), [], cycles, "a")
        (operator,) = report.operators
        steps = tuple(replace(step, evidence="board") for step in operator.steps)
        shown = run(replace(report, operators=(replace(operator, steps=steps),)))[1]
    assert shown["operators"][0]["cycles_before"] is None


def test_the_brief_of_one_operator_is_small_whatever_it_has_to_say(run):
    long = "很长" * 2000

    def report(block):
        constexprs = {f"NAME_{number}": block for number in range(99)}
        case = synthetic.case(findings=(replace(SCALAR, message=long, advice=long, text=long),))
        case = replace(case, constexprs=constexprs, verification=Verification(long, long))
        names = [f"kernel_{number}" for number in range(50)]
        rows = [synthetic.row(name, case, failures=(long,)) for name in names]
        own = [OperatorStep("kernel", x.name, "ops.py", 3, 1000, kernel=x.id) for x in rows]
        own[0] = replace(own[0], cycles=10**6)
        operator = Operator("ops.py::op", DRIVER, 10**6 + 49_000, tuple(own))
        return synthetic.report(*rows, operators=(operator,))

    run(report(1))
    shown = run(report(2))[1]
    assert (shown["more_changed"], shown["more_reasons"]) == (47, 47)
    assert len(json.dumps(shown, indent=1, ensure_ascii=False).encode()) < 4000


def test_the_history_is_bounded_and_keeps_the_best_verified_version(run, listed):
    draw, best = random.Random(0), None
    for block in range(3 * versions.MOST_VERSIONS):
        cycles, verified = draw.randrange(10**5, 10**6) + 10**4 * block, draw.random() < 0.7
        run(version(cycles, verified=verified, block=block))
        best = min(best or cycles, cycles) if verified else best
    found = listed("--json")
    assert len(found) == versions.MOST_VERSIONS
    assert [each["cycles"] for each in found if each["best"]] == [best]
    assert found[0]["best"] and found[-1]["version"] == 3 * versions.MOST_VERSIONS


def test_old_logs_make_room_but_a_users_file_stays(run, listed, tmp_path, monkeypatch):
    run(version())
    (own := tmp_path / store.FOLDER / "kernel-notes.json").write_text("{}")
    monkeypatch.setattr(store, "MAX_BYTES", 3000)
    run(synthetic.report(synthetic.row("other", synthetic.case(findings=()))))
    assert own.read_text() == "{}"
    assert [each["kernel"] for each in listed("--json")] == [f"{synthetic.FILE}::other"]


def test_runs_at_the_same_time_lose_no_version(run, listed):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(run, [version(block=block) for block in range(24)]))
    assert sorted(each["settings"]["BLOCK"] for each in listed("--json")) == list(range(24))


def test_a_damaged_log_is_named_and_then_set_aside(run, listed, tmp_path, capsys):
    run(version())
    (path,) = (tmp_path / store.FOLDER).glob("kernel-*.json")
    path.write_bytes(damaged := path.read_bytes()[:99])
    assert cli.main(["history", f"--dir={tmp_path}"]) == 2
    assert path.name in capsys.readouterr().err
    run(version())
    assert (len(listed("--json")), path.with_suffix(".damaged").read_bytes()) == (1, damaged)


def test_a_later_releases_log_is_left_as_it_is(run, tmp_path, capsys):
    run(version())
    (path,) = (tmp_path / store.FOLDER).glob("kernel-*.json")
    path.write_text(later := '{"triton_sim_history": 2, "versions": []}')
    with pytest.raises(UserError, match="upgrade"):
        run(version(block=2))
    assert cli.main(["history", f"--dir={tmp_path}"]) == 2
    assert "upgrade" in capsys.readouterr().err
    assert path.read_text() == later


def test_an_unknown_kernel_gets_a_suggestion(run, listed, tmp_path, capsys):
    assert listed("--json") == []
    run(version())
    assert cli.main(["history", f"--dir={tmp_path}", "kernal"]) == 2
    assert "did you mean 'kernel'" in capsys.readouterr().err
