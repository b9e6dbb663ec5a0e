"""The reason why a kernel was not measured is true, and its fix works. One run has them all."""

import re

import pytest
from support import needs
from support.project import SharedProject, driver, scale

pytestmark = needs.compiler

CATCHERS = {
    "directly": """
        try:
            import absent_one
            from directly_kernels import directly as twice
        except ImportError:
            def twice(x): return x * 2
    """,
    "deeper": """
        import contextlib
        def twice(x): return x * 2
        with contextlib.suppress(ImportError):
            from deeper_backend import twice
    """,
    "flagged": """
        import flagged_kernels
        try:
            import absent_three
            IS_FAST = True
        except ImportError:
            IS_FAST = False
        def twice(x): return flagged_kernels.flagged(x) if IS_FAST else x * 2
    """,
    "unrelated": """
        import unrelated_kernels
        try:
            import absent_four
            HAS_COLOURS = True
        except ImportError:
            HAS_COLOURS = False
        def twice(x): return unrelated_kernels.unrelated(x) if x.dim() > 1 else x * 2
    """,
}


def write_caught_imports(project):
    for name, text in CATCHERS.items():
        project.ops(scale(name), name=f"{name}_kernels.py")
        project.write(f"{name}.py", text)
        project.tests(driver("twice", module=name), name=f"test_{name}.py")
    backend = "import absent_two\nfrom deeper_kernels import deeper as twice"
    project.write("deeper_backend.py", backend)


def write_operators(project):
    registering = """
        import os
        if os.getenv("MODE") == "compile":
            @torch.library.custom_op("mine::twice", mutates_args=())
            def implementation(x: torch.Tensor) -> torch.Tensor:
                return registered(x)
    """
    project.ops(scale("registered"), registering, name="registering.py")
    test = "import registering\ndef test_it(): torch.ops.mine.twice(torch.ones(256).npu())"
    project.tests(test, name="test_registering.py")


def write_helpers(project):
    kernels = """
        import math

        @triton.jit
        def forgotten(x):
            return x + 1

        @triton.jit
        def activation(x):
            return x * math.log(2)

        @triton.jit
        def applying(X, function: tl.constexpr):
            tl.store(X + tl.arange(0, 64), function(tl.load(X + tl.arange(0, 64))))

        def apply(x): applying[(1,)](x, activation)
    """
    project.ops(kernels, name="applied.py")
    project.tests(driver("apply", module="applied"), name="test_applied.py")


def write_expected_errors(project):
    kernel = """
        @triton.jit
        def {0}(X, N: tl.constexpr):
            tl.static_assert(N >= 64)
            tl.store(X + tl.arange(0, N), tl.load(X + tl.arange(0, N)) * 2)
    """
    project.ops(*map(kernel.format, ("checked", "misused", "bounded")), name="checking.py")
    tests = """
        from checking import bounded, checked, misused

        def test_checked():
            with pytest.raises(Exception, match="static"):
                checked[(1,)](torch.ones(8).npu(), 8)
            checked[(1,)](torch.ones(64).npu(), 64)

        def test_misused():
            pytest.raises(Exception, misused[(1,)], torch.ones(8).npu(), 8)

        @pytest.mark.parametrize("n", [64, pytest.param(2**17, marks=pytest.mark.xfail)])
        def test_bounded(n):
            bounded[(1,)](torch.ones(n).npu(), n)
    """
    project.tests(tests, name="test_checking.py")


def write_later_triton(project):
    project.ops("from triton import knobs", scale("later"), name="later.py")
    project.tests(driver("later", module="later"), name="test_later.py")


def write_bystander(project):
    project.ops(scale("called"), scale("uncalled"), name="partly.py")
    test = "import partly\ndef test_other(): partly.called(torch.ones(256).npu())"
    project.tests(test, name="test_partly.py")


def write_rare_variant(project):
    wrapper = "def choose(x, n): return rare(x) if n == 37 else x"
    project.ops(scale("rare"), wrapper, name="choosing.py")
    test = """
        import choosing

        @pytest.mark.parametrize("n", range(20, 60))
        def test_it(n): choosing.choose(torch.ones(256).npu(), n)
    """
    project.tests(test, name="test_choosing.py")


def write_table(project):
    project.ops(scale("listed"), name="listed_kernels.py")
    others = [f"op{number}" for number in range(300)]
    table = f"""
        from listed_kernels import listed
        {" = ".join(others)} = None
        ALL = ({", ".join(others)}, listed)
        def call(x): ALL[-1](x)
        def enable(): return len(ALL)
    """
    project.write("table.py", table)
    for number in range(5):
        project.tests("import table\ndef test_it(): table.enable()", name=f"test_use{number}.py")
    project.tests(driver("call", module="table"), name="test_use5.py")


def write_annotation(project):
    kernel = """
        @triton.jit
        def annotated(X, n: int | None):
            tl.store(X + tl.arange(0, 64), n)

        @triton.jit
        def hinted(X, value: Optional[float]):
            tl.store(X + tl.arange(0, 64), value)

        if __name__ == "__main__":
            annotated[(1,)](torch.ones(64).npu(), 5)
            hinted[(1,)](torch.ones(64).npu(), 5.0)
    """
    project.ops("from typing import Optional", kernel, name="annotating.py")


STUB_CALL = "import faked.settings\nfaked.settings.read()"
IS_A_STUB = "faked.settings.read was used, but faked is only a stub"
#: For each kernel: a file beside its test, that file's text, and what the reason then says.
OBSTACLES = {
    "calling": ("first.py", STUB_CALL, IS_A_STUB),
    "deriving": ("first.py", "import faked\nclass Own(faked.settings.read): ...", IS_A_STUB),
    "hinting": ("first.py", "import faked\ndef f(x: faked.Handle | None): ...\n1 / 0", "by zero"),
    "early": ("conftest.py", STUB_CALL, IS_A_STUB),
    "hooked": (
        "conftest.py",
        "import faked\ndef pytest_sessionstart(): faked.settings.read()",
        IS_A_STUB,
    ),
    "exiting": ("conftest.py", "raise SystemExit('no GPU')", "no GPU"),
    "skipping": ("conftest.py", "import pytest\npytest.importorskip('absent_five')", "absent_five"),
    "wordy": ("conftest.py", "raise OSError('\\nno NPU\\nhint: buy one')", "OSError: no NPU"),
    "looping": ("conftest.py", "for each in 3:\n    pass", "load: TypeError: 'int' object is not"),
    "patching": (
        "first.py",
        "from absent_six.layers import Dropout",
        "absent_six is not installed, so patches/absent_six was imported in its place",
    ),
}


def write_obstacles(project):
    for name, (file, text, _) in OBSTACLES.items():
        project.write(f"{name}/{file}", text)
        project.ops(scale(name), name=f"{name}/{name}_ops.py")
        first = "import first" if file == "first.py" else ""
        project.tests(first, driver(name, module=f"{name}_ops"), name=f"{name}/test_{name}.py")
    for file in ("__init__.py", "absent_six/__init__.py", "absent_six/layers.py"):
        project.write(f"patches/{file}", "")


def write_options(project):
    conftest = """
        def pytest_addoption(parser):
            parser.addoption("--run-all", action="store_true")
            parser.addoption("--kinds", nargs="+")
            parser.addoption("--size", type=int, default=0)
    """
    project.write("deep/checks/conftest.py", conftest)
    project.write("conftest.py", "def pytest_addoption(parser): parser.addoption('-Z', nargs='?')")
    project.ops(scale("optional"), name="optional.py")
    test = """
        import optional

        def test_it(pytestconfig):
            if not pytestconfig.option.run_all or pytestconfig.option.kinds != ["a", "b"]:
                pytest.skip("pass --run-all")
            if pytestconfig.option.Z:
                pytest.skip("-Z has taken a path for its value")
            optional.optional(torch.ones(pytestconfig.option.size).npu())
    """
    project.tests(test, name="deep/checks/test_optional.py")
    script = "if __name__ == '__main__': scripted(torch.ones(256).npu())"
    project.ops(scale("scripted"), script, name="script.py")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = SharedProject(tmp_path_factory)
    for name, write in globals().items():
        if name.startswith("write_"):
            write(project)
    return project


@pytest.fixture(scope="module")
def result(project):
    options = ("--size", "384", "--kinds", "a", "b", "-Z", "--triton-sim-driver-arg=--run-all")
    return project.run(*options, "--triton-sim-stub=faked")


@pytest.mark.parametrize(
    ("name", "place", "module"),
    [
        ("_directly", "directly.py:3", "absent_one"),
        ("_deeper", "deeper_backend.py:1", "absent_two"),
        ("_flagged", "flagged.py:4", "absent_three"),
    ],
)
def test_an_import_that_failed_and_was_caught_is_named(result, name, place, module):
    row = result.row(name)
    assert row["cause"]["kind"] == "caught-import"
    assert f"an import failed at {place} (ModuleNotFoundError" in row["reason"]
    assert row["reason"].endswith(f"--triton-sim-stub={module}")


def test_a_caught_import_that_has_no_bearing_is_not(result):
    assert result.row("_unrelated")["cause"]["kind"] == "not-launched"


def test_an_operator_that_is_not_registered_is_no_native_code(result):
    row = result.row("_registered")
    assert row["cause"]["kind"] == "unregistered-operator"
    assert row["reason"].endswith("registers it, but only if os.getenv('MODE') == 'compile'")


def test_the_fixes_work(project, result):
    project.env["MODE"] = "compile"
    stubs = [f"--triton-sim-stub=absent_{each}" for each in ("one", "two", "three")]
    mended = project.run(*stubs, "-k", "directly or deeper or flagged or registered")
    for name in ("_directly", "_deeper", "_flagged", "_registered"):
        assert mended.statuses[name] == "estimated"


def test_variants_that_were_left_are_counted_and_the_fix_runs_them(project, result):
    reason = result.row("_rare")["reason"]
    ran, left = re.search(r"(\d+) ran without launching it, (\d+) not run", reason).groups()
    assert int(ran) + int(left) == 40
    assert "--triton-sim-shapes=all" in reason
    assert "--triton-sim-shapes" not in result.row("_unrelated")["reason"]
    mended = project.run("--triton-sim-shapes=all", "choosing.py")
    assert mended.statuses["_rare"] == "estimated"


def test_a_search_that_gave_up_says_so_and_the_fix_finds_the_test(project, result):
    row = result.row("_listed")
    assert row["cause"]["kind"] == "search-limit"
    assert "it is listed in ALL in table.py, which too many files use" in row["reason"]
    _, command = row["reason"].split("pytest --triton-sim ")
    mended = project.run(*command.replace("TEST_FILE", "test_use5.py").split())
    assert mended.statuses == {"_listed": "estimated"}


@pytest.mark.parametrize(("name", "parameter"), [("annotated", "n"), ("hinted", "value")])
def test_an_annotation_that_triton_cannot_read_is_named(result, name, parameter):
    reason = result.row(name)["reason"]
    assert f"3.2.2 does not take the annotation of {parameter}; leave it out" in reason


@pytest.mark.parametrize("name", OBSTACLES)
def test_what_keeps_a_test_from_loading_is_named(result, name):
    row = result.row(f"_{name}")
    assert OBSTACLES[name][2] in row["reason"]
    assert row["cause"]["kind"] != "native-code"


def test_no_test_is_asked_for_a_function_that_cannot_be_launched(result):
    statuses = [result.statuses[name] for name in ("applying", "activation", "forgotten")]
    assert statuses == ["estimated", "inlined", "inlined"]


def test_an_error_that_a_test_expects_is_held_against_nothing(result):
    assert result.statuses["checked"] == result.statuses["bounded"] == "estimated"
    assert not result.row("bounded")["failures"] and "Traceback" not in result.text
    assert "launched it only where an error is expected" in result.row("misused")["reason"]
    assert not [each for each in result.report["drivers"]["failed"] if "checking" in each["id"]]


def test_an_import_that_no_release_has_is_no_tool_limit(result):
    reason = result.row("_later")["reason"]
    assert "no triton-ascend 3.2 has triton.knobs" in reason and "tool limit" not in reason
    assert "may not be a test of it" not in reason


def test_a_test_that_does_not_lead_to_a_kernel_is_not_named(result):
    assert "test_partly" not in result.row("_uncalled")["reason"]


def test_a_conftests_options_reach_its_tests_and_no_script(result):
    assert result.case("_optional")["tensors"]["X"]["shape"] == [384]
    assert result.statuses["_scripted"] == "estimated"


def test_an_option_that_nothing_defines_is_refused(project):
    refused = project.execute(*project.command("--run-al"))
    assert refused.ret == pytest.ExitCode.USAGE_ERROR
    assert "unrecognized arguments: --run-al" in refused.stderr.str()
