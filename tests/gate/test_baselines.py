"""Each of a baseline's cases is measured again, or the report says why not.

These are real runs. The scenarios share one project, in which each has its own module and tests.
It is measured once before every scenario's edit, and once after.
"""

import json
from dataclasses import dataclass

import pytest
from support import needs
from support.project import Result, SharedProject, driver, scale

from pytest_triton_sim.cli import main

pytestmark = needs.compiler

SLOW = "tl.load(X + (offsets * offsets) % n)"
HELD = "--triton-sim-baseline=base.json"
#: Each is a generator: it writes its files, yields while the baseline is made, and edits them.
SCENARIOS = []


def scenario(function):
    SCENARIOS.append(function)
    return function


@dataclass
class Runs:
    project: SharedProject
    before: Result
    after: Result

    def failures(self, module):
        """The failures of one scenario's kernels after the edit, by kernel name."""
        rows = (row for row in self.after.report["kernels"] if row["file"] == f"{module}.py")
        return {row["name"]: row["failures"] for row in rows if row["failures"]}

    def percent(self, name):
        """The change of the one case that was compared, or None if there is none."""
        percents = (case["baseline"]["percent"] for case in self.after.cases(name))
        (percent,) = [each for each in percents if each is not None] or [None]
        return percent


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    project = SharedProject(tmp_path_factory)
    scenarios = [each(project) for each in SCENARIOS]
    for each in scenarios:
        next(each)
    before = project.run("--triton-sim-report=json:base.json")
    for each in scenarios:
        next(each, None)
    documents = "--triton-sim-report=html:r.html", "--triton-sim-report=markdown:r.md"
    after = project.run(HELD, "-v", "--triton-sim-report=json:after.json", *documents)
    return Runs(project, before, after)


DISTRACTED = ("new_test", "new_file", "new_marker", "new_variant", "renamed_test", "wide")


@scenario
def other_tests_appear(project):
    op = "def op(x): return wide(x) if x.shape[1] > 4096 else new_test(x[:, :8])"
    tests = """
        @pytest.mark.parametrize("shape", [{}(2, 128)])
        def test_variant(shape): busy.new_variant(torch.ones(shape))

        @pytest.mark.parametrize("columns", [8{}])
        def test_op(columns): busy.op(torch.ones(2, columns))
    """
    plain = driver(*DISTRACTED[:3], "renamed_test", module="busy")
    project.ops(*map(scale, DISTRACTED), op, name="busy.py")
    project.tests(plain, tests.format("", ""), name="test_busy.py")
    yield
    project.ops(*(scale(name, SLOW) for name in DISTRACTED), op, name="busy.py")
    project.tests(
        plain.replace("test_renamed_test", "test_called_otherwise"),
        tests.format("(128, 128), ", ", 5000"),
        "def test_ideal(): busy.new_test(busy.renamed_test(torch.ones(16384)))",
        "@pytest.mark.triton_sim('_new_marker')\ndef test_mark(): busy.new_marker(torch.ones(8))",
        name="test_busy.py",
    )
    for letter in "abcde":
        larger = driver("new_file", module="busy", size=16384)
        project.tests(larger, name=f"test_new_file_{letter}.py")


@pytest.mark.parametrize("name", [f"_{name}" for name in DISTRACTED])
def test_a_case_is_measured_again_whatever_other_tests_now_exist(runs, name):
    failures, before = runs.failures("busy")[name], runs.before.cases(name)
    assert ["over the baseline's" in each for each in failures] == [True] * len(before)
    compared = [case for case in runs.after.cases(name) if case["baseline"]["percent"]]
    assert {repr(case["tensors"]) for case in compared} == {repr(c["tensors"]) for c in before}


@scenario
def work_is_split_otherwise(project):
    partial = """
        @triton.jit
        def _sum(X, Partial, B: tl.constexpr):
            p = tl.program_id(0)
            tl.store(Partial + p, tl.sum(tl.load(X + p * B + tl.arange(0, B))))

        def total(x): _sum[(len(x) // {0},)](x, torch.empty(len(x) // {0}), {0})
    """
    wrappers = """
        def in_parts(x): [split(part) for part in x.chunk({})]
        def unevenly(x): [uneven(x[:n]) for n in {}]
        def at_once(x): [joined(part) for part in x.chunk({})]
    """
    kernels = [*map(scale, ("split", "uneven", "joined"))]
    project.ops(*kernels, partial.format(4096), wrappers.format(1, [4096], 8), name="parts.py")
    project.tests(
        driver("in_parts", "unevenly", "at_once", module="parts", size=4096),
        driver("total", module="parts", size=2**18),
        name="test_parts.py",
    )
    yield
    edited = partial.format(16), wrappers.format(8, range(100, 134), 1)
    project.ops(*kernels, *edited, name="parts.py")


def test_what_the_driver_spends_is_compared_whatever_its_tiles_and_launches(runs):
    assert list(runs.failures("parts")) == ["_split", "_uneven", "_sum"]
    split = runs.after.case("_split")
    assert split["baseline"]["now"] == 8 * split["cycles"]
    assert "cycles in 8 launches are" in runs.failures("parts")["_split"][0]
    assert len(runs.after.case("_uneven")["spent"]["distinct"]) == 34
    assert runs.percent("_joined") < -70


@scenario
def launches_multiply(project):
    wrappers = """
        def again(x): [repeated(x) for _ in range({})]
        def more(x): [grown(x[:n]) for n in {}]
    """
    kernels = scale("repeated"), scale("grown")
    project.ops(*kernels, wrappers.format(1, "[None]"), name="many.py")
    test = "def test_{0}(): [many.{0}(torch.ones(n)) for n in range(100, 140)]"
    project.tests("import many", test.format("again"), test.format("more"), name="test_many.py")
    yield
    project.ops(*kernels, wrappers.format(10, "[None, 7]"), name="many.py")


def test_every_one_of_many_launches_counts(runs):
    assert len(runs.before.case("_repeated")["spent"]["distinct"]) == 40
    assert list(runs.failures("many")) == ["_repeated", "_grown"]
    assert runs.percent("_repeated") == pytest.approx(900)


def autotuned(name, *configs):
    listed = ", ".join(f"triton.Config({each})" for each in configs)
    return f"""
        @triton.autotune([{listed}], key=[])
        @triton.jit
        def _{name}(X, B: tl.constexpr):
            i = tl.program_id(0) * B + tl.arange(0, B)
            tl.store(X + i, tl.load(X + i) + 1)

        def {name}(x): _{name}[lambda meta: (len(x) // meta["B"],)](x)
    """


@scenario
def autotune_configs_change(project):
    names = ("config_kept", "config_lost", "config_moved")
    kept, lost = (autotuned(name, '{"B": 2048}', '{"B": 1024}') for name in names[:2])
    moved = autotuned("config_moved", '{"B": 32}', '{"B": 64}')
    project.ops(kept, lost, moved, name="tuned.py")
    project.tests(driver(*names, module="tuned", size=2**16), name="test_tuned.py")
    yield
    # Its old best config is slower now, and the new one is far faster.
    moved = autotuned("config_moved", '{"B": 64}', '{"B": 2048}')
    project.ops(
        autotuned("config_kept", '{"B": 16}, num_warps=2', '{"B": 2048}'),
        autotuned("config_lost", '{"B": 16}', '{"B": 32}'),
        moved.replace("+ 1", "+ tl.exp(tl.load(X + i))"),
        name="tuned.py",
    )


def test_an_autotuned_kernel_is_compared_at_its_best_config(runs):
    assert runs.after.case("_config_kept")["config"] == "B=2048, num_warps=4"
    assert runs.after.case("_config_moved")["config"] == "B=2048"
    assert runs.percent("_config_moved") < -50
    assert list(runs.failures("tuned")) == ["_config_lost"]
    assert "over the baseline's" in runs.failures("tuned")["_config_lost"][0]


@scenario
def specializations_overflow(project):
    wrappers = """
        def newly(x): _newly[(1,)](x, x, len(x), BLOCK=min(len(x), {}))
        def always(x): _always[(1,)](x, x, len(x), BLOCK=len(x))
    """
    tests = """
        import full

        @pytest.mark.parametrize("n", [128{}])
        def test_newly(n): full.newly(torch.ones(n))

        @pytest.mark.parametrize("n", [128, 2**17])
        def test_always(n): full.always(torch.ones(n))
    """
    kernels = [scale(name).partition(f"def {name}")[0] for name in ("newly", "always")]
    project.ops(*kernels, wrappers.format(2**20), name="full.py")
    project.tests(tests.format(""), name="test_full.py")
    yield
    project.tests(tests.format(", 2**17"), name="test_full.py")


def test_a_specialization_fails_its_item_unless_it_failed_in_the_baseline_too(runs):
    assert [runs.after.statuses[name] for name in ("_newly", "_always")] == ["failed", "failed"]
    ((name, (failure,)),) = runs.failures("full").items()
    assert (name, "did not fail in the baseline" in failure) == ("_newly", True)
    assert "ub-overflow" in failure
    assert runs.before.failures == {}


@scenario
def kernels_are_split_in_two(project):
    """The launching functions take no tensor and give none, so no operator's total holds them."""
    launcher = """
        def {name}(n):
            x = torch.ones(n).npu()
            for kernel in [{kernels}]:
                kernel[(n // {block},)](x, x.clone(), n, {block})
    """
    test = "def test_{0}(): halves.{0}(2**16)"
    project.tests(
        "import halves", test.format("slower"), test.format("faster"), name="test_halves.py"
    )
    project.ops(
        scale("whole_a", "7"),
        scale("whole_b", "8"),
        launcher.format(name="slower", kernels="_whole_a", block=128),
        launcher.format(name="faster", kernels="_whole_b", block=16),
        name="halves.py",
    )
    yield
    project.ops(
        *(scale(f"half_{n}", f"1{n}") for n in range(4)),
        launcher.format(name="slower", kernels="_half_0, _half_1", block=128),
        launcher.format(name="faster", kernels="_half_2, _half_3", block=4096),
        name="halves.py",
    )


def test_new_kernels_are_held_to_the_one_that_they_replace(runs):
    (reason,) = (each for each in runs.after.report["gate"]["reasons"] if "halves.py::" in each)
    assert reason.startswith("halves.py::_whole_a: it is gone, and halves.py::_half_0")


STOPPING = ("midway", "unimportable", "skipped")


@scenario
def drivers_stop(project):
    names = (*STOPPING, "bypassed", "deleted")
    project.ops(*map(scale, names), name="stops.py")
    project.tests(driver(*names, module="stops", size=8), name="test_small.py")
    test = """
        import stops
        def test_it():
            stops.{0}(torch.ones(16384))
            stops.{0}(torch.ones(99))
    """
    for name in names:
        project.tests(test.format(name), name=f"test_{name}.py")
    yield
    project.edit("test_midway.py", "torch.ones(99)", "1 / 0")
    project.edit("test_unimportable.py", "import stops", "import stops, absent")
    project.edit("test_skipped.py", "def test_it", "@pytest.mark.skip\ndef test_it")
    project.edit("test_bypassed.py", "stops.bypassed", "torch.neg")
    (project.path / "test_deleted.py").unlink()


@pytest.mark.parametrize("name", [f"_{name}" for name in STOPPING])
def test_a_driver_that_stops_fails_though_another_launches_the_kernel(runs, name):
    (failure,) = runs.failures("stops")[name]
    assert "has a baseline but was not measured" in failure
    assert len(runs.after.row(name)["uncompared"]) == 1


@pytest.mark.parametrize("name", ["_bypassed", "_deleted"])
def test_a_test_may_stop_calling_an_unchanged_operator_or_be_deleted(runs, name):
    row = runs.after.row(name)
    assert (row["failures"], len(row["uncompared"])) == ([], 1)


@scenario
def kernels_move(project):
    twins = ("twin_a", "twin_b")
    kernels = scale("moves"), scale("edited", "3"), scale("both", "4"), scale("gone", "5")
    project.ops(*kernels)
    project.ops(*(scale(name, "6") for name in twins), name="twins.py")
    project.tests(driver("moves", "edited", "both", "gone"), driver(*twins, module="twins"))
    yield
    project.ops(scale("moves", SLOW), name="lib/kernels.py")
    renamed = scale("edited", SLOW).replace("_edited", "_rewritten")
    project.ops("from lib.kernels import moves", renamed, scale("anew", "4", block=512))
    project.ops(scale("twin_c", "6"), name="twins.py")
    project.tests(driver("moves", "edited", "anew"))


def test_moved_and_renamed_kernels_are_followed(runs):
    held = runs.after.report["baseline"]["kernels"]
    assert {each["was"]: each["id"] for each in held if each["was"] != each["id"]} == {
        "ops.py::_moves": "lib/kernels.py::_moves",
        "ops.py::_edited": "ops.py::_rewritten",
        "ops.py::_both": "ops.py::_anew",
    }
    assert [*runs.failures("lib/kernels"), *runs.failures("ops")] == ["_moves", "_rewritten"]
    assert runs.percent("_anew") is not None


def test_compare_follows_a_kernel_that_the_run_followed(runs, capsys):
    reports = (str(runs.project.path / name) for name in ("base.json", "after.json"))
    main(["compare", *reports, "--json"])
    changes = {each["id"]: each for each in json.loads(capsys.readouterr().out)["kernels"]}
    assert changes["ops.py::_rewritten"]["was"] == "ops.py::_edited"
    assert changes["ops.py::_rewritten"]["outcome"] == "slower"


def test_every_report_counts_the_cases_and_names_the_kernels_that_vanished(runs):
    halves = ["halves.py::_whole_a", "halves.py::_whole_b"]
    vanished = [*halves, "ops.py::_gone", "twins.py::_twin_a", "twins.py::_twin_b"]
    assert (runs.after.ret, runs.after.report["vanished"]) == (1, vanished)
    documents = [(runs.project.path / name).read_text("utf-8") for name in ("r.html", "r.md")]
    for text in (runs.after.text, *documents):
        assert "baseline: 33 compared, 7 not compared, 13 new, 5 vanished" in text
        assert "ops.py::_gone" in text


@scenario
def a_generated_operator_gains_inputs(project):
    model = "class ModelNew(torch.nn.Module):\n    def forward(self, x): return forward(x)"
    case = '{"inputs": [{"name": "x", "type": "tensor", "shape": [%d]}]}'
    project.ops(scale("forward"), model, name="generated.py")
    project.write("generated.json", case % 512, case % 1024)
    yield
    project.ops(scale("forward", SLOW), model, name="generated.py")
    project.write("generated.json", case % 4096, case % 512, case % 1024)


def test_a_generated_operator_keeps_the_baselines_inputs(runs):
    changes = {case["id"][-8:]: case["baseline"] for case in runs.after.cases("_forward")}
    assert {id for id, change in changes.items() if change["percent"]} == {"[case 2]", "[case 3]"}
    assert "over the baseline's" in runs.failures("generated")["_forward"][0]


@scenario
def inputs_are_resized(project):
    biased = """
        @triton.jit
        def _biased(X, Bias):
            i = tl.arange(0, 64)
            tl.store(X + tl.program_id(0) * 64 + i, tl.load(Bias + i))

        def biased(rows): _biased[(rows,)](torch.ones(rows, 64), torch.ones(64))
    """
    tests = """
        import sized
        SIZE = {}
        def test_body(): sized.biased({})
        def test_constant(): sized.constant(torch.ones(SIZE))
        def test_same(): sized.same(torch.ones(256))
    """
    project.ops(biased, scale("constant"), scale("same"), name="sized.py")
    project.tests(tests.format(2**16, 48), name="test_sized.py")
    yield
    project.tests(tests.format(256, 4096), name="test_sized.py")


def test_a_test_that_is_resized_is_not_compared_though_a_weight_keeps_its_shape(runs):
    assert runs.failures("sized") == {}
    assert [runs.percent(name) for name in ("_biased", "_constant", "_same")] == [None, None, 0]
    assert "its shapes differ" in runs.after.row("_biased")["uncompared"][0]


RESPELT = ("added", "renamed", "objects", "lambdas")


@scenario
def parameters_are_respelt(project):
    tests = """
        import spelt

        class Size:
            def __init__(self, n): self.n = n

        {added}
        def test_added({argument}): spelt.added(torch.ones(512))

        @pytest.mark.parametrize("{name}", [512])
        def test_renamed({name}): spelt.renamed(torch.ones({name}))

        @pytest.mark.parametrize("size", [{objects}Size(512)])
        def test_objects(size): spelt.objects(torch.ones(size.n))

        @pytest.mark.parametrize("make", [{lambdas}lambda: torch.ones(512)])
        def test_lambdas(make): spelt.lambdas(make())
    """
    project.ops(*map(scale, RESPELT), name="spelt.py")
    before = tests.format(added="", argument="", name="n", objects="", lambdas="")
    project.tests(before, name="test_spelt.py")
    yield
    after = tests.format(
        added='@pytest.mark.parametrize("n", [512])',
        argument="n",
        name="size",
        objects="Size(2**16), ",
        lambdas="lambda: torch.ones(2**16), ",
    )
    project.tests(after, name="test_spelt.py")


@pytest.mark.parametrize("name", [f"_{name}" for name in RESPELT])
def test_a_launch_is_compared_however_its_test_spells_the_parameters(runs, name):
    assert runs.percent(name) == 0


@pytest.fixture(scope="module")
def shard(runs):
    """A run of two of the drivers, without one kernel, that would replace its baseline."""
    options = "--triton-sim-report=json:base.json", "--triton-sim-exclude=*::_deleted"
    before = (runs.project.path / "base.json").read_bytes()
    result = runs.project.run(HELD, "test_small.py", "test_unimportable.py", *options)
    assert (runs.project.path / "base.json").read_bytes() == before
    return result


def test_a_shard_answers_only_for_its_own_drivers_and_kernels(shard):
    assert list(shard.failures) == ["_unimportable"]
    assert shard.statuses["_deleted"] == "excluded"
    held = {each["id"]: each["elsewhere"] for each in shard.report["baseline"]["kernels"]}
    assert held["stops.py::_midway"] == ["test_midway.py::test_it"]
    assert held["stops.py::_unimportable"] == []


def test_merge_fails_for_a_driver_that_broke_or_that_no_shard_ran(runs, shard, capsys):
    assert main(["merge", "-v", str(runs.project.report_path)]) == 1
    text = " ".join(capsys.readouterr().out.split())
    assert "No module named 'absent'" in text
    assert "no shard ran test_midway.py::test_it" in text
