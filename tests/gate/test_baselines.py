"""Each of a baseline's cases is measured again, or the report says why not."""

import json
import shlex

import pytest
from support import needs
from support.project import driver, scale

from pytest_triton_sim.cli import main

pytestmark = needs.compiler

SLOW = "tl.load(X + (offsets * offsets) % n)"
HELD = "--triton-sim-baseline=base.json"


def keep(project, *arguments):
    report = project.run(*arguments).report
    project.write("base.json", json.dumps(report))
    return report


def test_a_case_is_measured_again_whatever_other_tests_now_exist(project):
    names = ("new_test", "new_file", "new_marker", "new_variant", "renamed_test", "wide")
    ops = "def op(x): return wide(x) if x.shape[1] > 4096 else new_test(x[:, :8])"
    tests = """
        @pytest.mark.parametrize("shape", [{}(2, 128)])
        def test_variant(shape): ops.new_variant(torch.ones(shape))

        @pytest.mark.parametrize("columns", [8{}])
        def test_op(columns): ops.op(torch.ones(2, columns))
    """
    project.ops(*map(scale, names), ops)
    project.tests(driver(*names[:3], "renamed_test"), tests.format("", ""))
    before = keep(project)

    project.ops(*(scale(name, SLOW) for name in names), ops)
    project.tests(
        driver(*names[:3]),
        driver("renamed_test").replace("test_renamed_test", "test_called_otherwise"),
        tests.format("(128, 128), ", ", 5000"),
        "def test_ideal(): ops.new_test(ops.renamed_test(torch.ones(16384)))",
        "@pytest.mark.triton_sim('_new_marker')\ndef test_mark(): ops.new_marker(torch.ones(8))",
    )
    for letter in "abcde":
        project.tests(driver("new_file", size=16384), name=f"test_new_file_{letter}.py")
    result = project.run(HELD)
    assert list(result.failures) == [f"_{name}" for name in names]
    assert all("over the baseline's" in each for (each,) in result.failures.values())
    for old in before["kernels"]:
        (compared,) = (c for c in result.row(old["id"])["cases"] if c["baseline"]["percent"])
        assert compared["tensors"] == old["cases"][0]["tensors"]
    assert "baseline: 6 compared, 1 new" in result.text


def test_what_the_driver_spends_is_compared_whatever_its_tiles_and_launches(project):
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
    project.ops(*kernels, partial.format(4096), wrappers.format(1, [4096], 8))
    project.tests(driver("in_parts", "unevenly", "at_once", size=4096), driver("total", size=2**18))
    keep(project)
    project.ops(*kernels, partial.format(16), wrappers.format(8, range(100, 134), 1))
    result = project.run(HELD)
    assert list(result.failures) == ["_split", "_uneven", "_sum"]
    split = result.case("_split")
    assert split["baseline"]["now"] == 8 * split["cycles"]
    assert "cycles in 8 launches are" in result.failures["_split"][0]
    assert len(result.case("_uneven")["spent"]["distinct"]) == 34
    assert result.case("_joined")["baseline"]["percent"] < -70


def test_the_autotune_config_is_kept_while_it_exists(project):
    def write(*configs):
        listed = ", ".join(f"triton.Config({each})" for each in configs)
        project.ops(f"""
            @triton.autotune([{listed}], key=[])
            @triton.jit
            def _tuned(X, B: tl.constexpr):
                i = tl.program_id(0) * B + tl.arange(0, B)
                tl.store(X + i, tl.load(X + i) + 1)

            def tuned(x): _tuned[lambda meta: (len(x) // meta["B"],)](x)
        """)

    project.tests(driver("tuned", size=2**16))
    write('{"B": 2048}', '{"B": 1024}')
    keep(project)
    write('{"B": 16}, num_warps=2', '{"B": 2048}')
    kept = project.run(HELD)
    assert (kept.ret, kept.case("_tuned")["config"]) == (0, "B=2048, num_warps=4")
    write('{"B": 16}', '{"B": 32}')
    assert "over the baseline's" in project.run(HELD).failures["_tuned"][0]


def test_a_driver_that_stops_fails_though_another_launches_the_kernel(project):
    names = ("midway", "unimportable", "skipped", "bypassed", "deleted")
    project.ops(*map(scale, names))
    project.tests(driver(*names, size=8), name="test_small.py")
    test = "import ops\ndef test_it():\n    ops.{0}(torch.ones(16384))\n    ops.{0}(torch.ones(99))"
    for name in names:
        project.tests(test.format(name), name=f"test_{name}.py")
    keep(project)
    project.edit("test_midway.py", "torch.ones(99)", "1 / 0")
    project.edit("test_unimportable.py", "import ops", "import ops, absent")
    project.edit("test_skipped.py", "def test_it", "@pytest.mark.skip\ndef test_it")
    project.edit("test_bypassed.py", "ops.bypassed", "torch.neg")
    (project.path / "test_deleted.py").unlink()
    result = project.run(HELD)
    assert list(result.failures) == [f"_{name}" for name in names[:-1]]
    assert all("has a baseline but was not measured" in f for (f,) in result.failures.values())
    assert len(result.row("_deleted")["uncompared"]) == 1
    assert "baseline: 0 compared, 5 not compared" in result.text


def test_moved_and_renamed_kernels_are_followed_and_the_rest_vanish(project, capsys):
    twins = ("twin_a", "twin_b")
    project.ops(scale("moves"), scale("edited", "3"), scale("both", "4"), scale("gone", "5"))
    project.ops(*(scale(name, "6") for name in twins), name="twins.py")
    project.tests(driver("moves", "edited", "both", "gone"), driver(*twins, module="twins"))
    keep(project)

    project.ops(scale("moves", SLOW), name="lib/kernels.py")
    renamed = scale("edited", SLOW).replace("_edited", "_rewritten")
    project.ops("from lib.kernels import moves", renamed, scale("anew", "4", block=512))
    project.ops(scale("twin_c", "6"), name="twins.py")
    project.tests(driver("moves", "edited", "anew"))
    result = project.run(
        HELD, "--triton-sim-report=html:r.html", "--triton-sim-report=markdown:r.md"
    )
    assert {k["was"]: k["id"] for k in result.report["baseline"]["kernels"]} == {
        "ops.py::_moves": "lib/kernels.py::_moves",
        "ops.py::_edited": "ops.py::_rewritten",
        "ops.py::_both": "ops.py::_anew",
    }
    assert list(result.failures) == ["_moves", "_rewritten"]
    assert result.case("_anew")["baseline"]["percent"] is not None
    vanished = ["ops.py::_gone", "twins.py::_twin_a", "twins.py::_twin_b"]
    assert result.report["vanished"] == vanished
    texts = [(project.path / name).read_text("utf-8") for name in ("r.html", "r.md")]
    for text in (result.text, *texts):
        assert "baseline: 3 compared, 3 vanished" in text
        assert "twins.py::_twin_b" in text

    capsys.readouterr()
    main(["compare", "base.json", "report.json", "--json"])
    changes = {each["id"]: each for each in json.loads(capsys.readouterr().out)["kernels"]}
    assert changes["ops.py::_rewritten"]["was"] == "ops.py::_edited"
    assert changes["ops.py::_rewritten"]["outcome"] == "slower"

    elsewhere = project.run(HELD, "lib", "--triton-sim-max-regression=1e6")
    assert "ops.py::_moves" not in elsewhere.report["vanished"]


def test_a_baseline_of_another_project_fails(project):
    project.ops(scale())
    project.tests(driver("scale"))
    keep(project)
    project.ops(scale("other", "3"))
    project.tests(driver("other"))
    result = project.run(HELD)
    assert result.ret == 1
    assert "has no kernel in common with this project" in result.report["gate"]["reasons"][0]


def test_a_baseline_of_another_model_is_not_compared_and_says_how_to_renew_it(project, capsys):
    project.ops(scale())
    project.tests(driver("scale"))
    report = keep(project)
    project.write("base.json", json.dumps(report | {"toolchain": {"model": "0"}}))
    project.pytester.makeini("[pytest]\ntriton_sim_baseline = base.json")
    project.ops(scale(factor=SLOW))
    result = project.run()
    assert (result.ret, result.case("_scale")["baseline"]["percent"]) == (0, None)
    assert "base.json is from model 0" in result.text
    assert "baseline: 0 compared, 1 not compared" in result.text
    capsys.readouterr()
    main(["compare", "base.json", "report.json"])
    assert "not compared, the estimates are from models 0 and" in capsys.readouterr().out
    assert project.run("--triton-sim-fail-on=uncompared").ret == 1

    (command,) = (line for line in result.pytest.outlines if line.startswith("    pytest "))
    assert project.run(*shlex.split(command)[1:]).ret == 0
    assert project.run("--triton-sim-fail-on=uncompared").ret == 0


def test_only_a_whole_run_that_passes_replaces_its_own_baseline(project):
    project.ops(scale("a"), scale("b"))
    project.ops(scale("c"), name="other.py")
    project.tests(driver("a", "b"), driver("c", module="other"))
    project.tests(driver("a", "b", size=8), driver("c", module="other"), name="test_small.py")
    keep(project)
    (project.path / "link.json").symlink_to("base.json")
    before = (project.path / "base.json").read_bytes()
    rolling = (HELD, "--triton-sim-report=json:link.json")
    for part in ("-k_a", "other.py", "test_small.py", "--triton-sim-exclude=*_b"):
        result = project.run(*rolling, part)
        assert (result.ret, result.report["vanished"]) == (0, [])
        assert "was left as it is: this run left out" in result.text
    project.ops(scale("a"), scale("b", SLOW))
    assert project.run(*rolling).ret == 1
    refused = project.run(HELD, "--triton-sim-report=html:base.json")
    assert refused.ret == pytest.ExitCode.USAGE_ERROR
    assert (project.path / "base.json").read_bytes() == before
    assert project.run(*rolling, "--triton-sim-max-regression=1e6").ret == 0
    assert (project.path / "base.json").read_bytes() != before


def test_shards_that_split_the_drivers_merge_to_the_verdict_of_the_whole(project, capsys):
    def merged(*shards):
        capsys.readouterr()
        return main(["merge", *shards]), " ".join(capsys.readouterr().out.split())

    def shard(name):
        project.run(HELD, f"test_{name}.py", f"--triton-sim-report=json:{name}.json")

    project.ops(scale(), scale("other"))
    project.tests(driver("scale", size=16384), name="test_big.py")
    project.tests(driver("scale", "other"), name="test_small.py")
    keep(project)
    shard("big")
    shard("small")
    status, out = merged("big.json", "small.json", "--fail-on=uncompared,new-unmeasured")
    assert (status, "baseline: 2 compared" in out) == (0, True)
    status, out = merged("small.json")
    assert (status, "no shard ran test_big.py::test_scale" in out) == (1, True)
    project.edit("test_big.py", "import ops", "import ops, absent")
    shard("big")
    status, out = merged("big.json", "small.json")
    assert (status, "No module named 'absent'" in out) == (1, True)


def test_a_generated_operator_keeps_the_baselines_inputs(project):
    model = "class ModelNew(torch.nn.Module):\n    def forward(self, x): return scale(x)"
    case = '{"inputs": [{"name": "x", "type": "tensor", "shape": [%d]}]}'
    project.ops(scale(), model)
    project.write("ops.json", case % 512, case % 1024)
    keep(project)
    project.ops(scale(factor=SLOW), model)
    project.write("ops.json", case % 4096, case % 512, case % 1024)
    result = project.run(HELD)
    assert result.case("_scale")["id"] == "ops.py::ModelNew[case 3]"
    assert "over the baseline's" in result.failures["_scale"][0]


BIASED = """
    @triton.jit
    def _biased(X, Bias):
        i = tl.arange(0, 64)
        tl.store(X + tl.program_id(0) * 64 + i, tl.load(Bias + i))

    def biased(rows): _biased[(rows,)](torch.ones(rows, 64), torch.ones(64))
"""


def test_a_test_that_is_resized_is_not_compared_though_a_weight_keeps_its_shape(project):
    tests = """
        import ops
        SIZE = {}
        def test_body(): ops.biased({})
        def test_constant(): ops.scale(torch.ones(SIZE))
    """
    project.ops(BIASED, scale())
    project.tests(tests.format(2**16, 48))
    keep(project)
    project.tests(tests.format(256, 4096))
    result = project.run(HELD)
    assert (result.ret, result.report["gate"]["uncompared"]) == (0, 2)


def test_a_launch_is_compared_however_its_test_spells_the_parameters(project):
    names = ("added", "renamed", "objects", "lambdas")
    tests = """
        import ops

        class Size:
            def __init__(self, n): self.n = n

        {added}
        def test_added({argument}): ops.added(torch.ones(512))

        @pytest.mark.parametrize("{name}", [512])
        def test_renamed({name}): ops.renamed(torch.ones({name}))

        @pytest.mark.parametrize("size", [{objects}Size(512)])
        def test_objects(size): ops.objects(torch.ones(size.n))

        @pytest.mark.parametrize("make", [{lambdas}lambda: torch.ones(512)])
        def test_lambdas(make): ops.lambdas(make())
    """
    project.ops(*map(scale, names))
    project.tests(tests.format(added="", argument="", name="n", objects="", lambdas=""))
    keep(project)
    project.tests(
        tests.format(
            added='@pytest.mark.parametrize("n", [512])',
            argument="n",
            name="size",
            objects="Size(2**16), ",
            lambdas="lambda: torch.ones(2**16), ",
        )
    )
    result = project.run(HELD)
    assert (result.ret, result.report["gate"]["compared"]) == (0, 4)


def test_more_launches_do_not_pass_for_unchanged_when_the_sum_is_unknown(project):
    wrappers = """
        def again(x): [repeated(x) for _ in range({})]
        def more(x): [added(x[:n]) for n in {}]
    """
    kernels = scale("repeated"), scale("added")
    project.ops(*kernels, wrappers.format(1, "[None]"))
    test = "def test_{0}(): [ops.{0}(torch.ones(n)) for n in range(100, 140)]"
    project.tests("import ops", test.format("again"), test.format("more"))
    assert keep(project)["kernels"][0]["cases"][0]["spent"]["cycles"] is None
    project.ops(*kernels, wrappers.format(10, "[None, 7]"))
    result = project.run(HELD)
    assert list(result.failures) == ["_repeated"]
    assert "the baseline lacks their sum" in result.row("_added")["uncompared"][0]


def test_what_the_baselines_run_did_not_finish_is_not_compared(project):
    project.ops(scale("a"), scale("b"))
    project.tests(driver("a", "b"))
    whole, unfinished = keep(project), keep(project, "--setup-plan")
    result = project.run(HELD)
    assert (result.ret, "is from a run that finished no kernel" in result.text) == (1, True)
    kernels = [whole["kernels"][0], unfinished["kernels"][1]]
    project.write("base.json", json.dumps(whole | {"kernels": kernels}))
    assert list(project.run(HELD, "--triton-sim-fail-on=uncompared").failures) == ["_b"]


def test_merge_does_not_erase_part_of_its_shards_baseline(project, capsys):
    project.ops(scale("a"), scale("b"))
    project.tests(driver("a", "b"))
    keep(project)
    before = (project.path / "base.json").read_bytes()
    project.run(HELD, "-k_a")
    assert main(["merge", "report.json", "--report=json:base.json"]) == 0
    assert "was left as it is: this run left out ops.py::_b" in capsys.readouterr().err
    assert main(["merge", "report.json", "--report=html:base.json"]) == 2
    assert (project.path / "base.json").read_bytes() == before
