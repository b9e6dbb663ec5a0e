"""Which kernels become items, and which arguments are refused. The runs are in this process."""

import collections
import os

import pytest
from support.project import driver, scale
from support.synthetic_runs import SyntheticProject

from pytest_triton_sim.plugin import scope


@pytest.fixture
def project(pytester, monkeypatch):
    return SyntheticProject(pytester, monkeypatch)


@pytest.fixture
def collected(project):
    project.write("pkg/__init__.py", "raise RuntimeError('operators never run in this process')")
    project.ops(scale("a"), scale("b"), name="pkg/one.py")
    project.ops(scale("c"), name="pkg/two.py")
    project.tests("from pkg import one", "def test_a(): one.a(0)", name="tests/test_one.py")

    def collect(*arguments):
        lines = project.run("--collect-only", "-q", *arguments).pytest.outlines
        return [line.rpartition("::_")[2] for line in lines if "::" in line]

    return collect


@pytest.mark.parametrize(
    ("arguments", "kernels"),
    [
        ((), "abc"),
        (("-o", "testpaths=tests"), "abc"),
        (("pkg/two.py",), "c"),
        (("pkg/one.py::_b",), "b"),
        (("pkg/one.py::_b", "tests/test_one.py"), "b"),
        (("tests/test_one.py::test_a",), "ab"),
        (("tests",), "ab"),
        (("--triton-sim-modules=pkg/two.py", "tests"), "c"),
        (("-o", "triton_sim_modules=pkg/two.py"), "c"),
        (("-k", "two or _a"), "ac"),
        (("-m", "not triton_sim"), ""),
        (("--deselect", "pkg/one.py::_a"), "bc"),
        (("--ignore=pkg/one.py",), "c"),
    ],
)
def test_arguments(collected, arguments, kernels):
    assert collected(*arguments) == list(kernels)


def test_a_nested_conftest_can_ignore_files(project, collected):
    project.ops(scale("d"), name="old/three.py")
    assert "d" in collected()
    project.write("old/conftest.py", "collect_ignore = ['three.py']")
    assert "d" not in collected()


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("ops.py::_scael", "has no kernel '_scael'; did you mean '_scale'?"),
        ("ops.py::_latest_fwd", "has no kernel '_latest_fwd'"),
        ("nowhere.py", "file or directory not found"),
        ("--triton-sim-modules=nowhere", "from --triton-sim-modules"),
        ("--triton-sim-backend=fast", "must be one of auto, msprof, offline"),
        ("--triton-sim-timeout=0", "--triton-sim-timeout must be seconds above 0"),
        ("--triton-sim-fail-under=nan", "must be from 0 to 100"),
        ("--triton-sim-slots=1.5", "a whole number"),
        ("--triton-sim-report=pdf:x", "should be KIND:PATH"),
        ("--triton-sim-baseline=absent.json", "absent.json"),
    ],
)
def test_bad_arguments_are_usage_errors(project, argument, message):
    project.ops(scale())
    project.tests(driver("scale"))
    result = project.run("--collect-only", argument)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert message in result.text
    assert "Traceback" not in result.text


def test_no_kernel_is_exit_code_5(project):
    assert project.run("--collect-only").ret == pytest.ExitCode.NO_TESTS_COLLECTED


@pytest.mark.parametrize(
    ("argument", "fix"),
    [
        ("--triton-sim-dir=/proc/version/sim", "--triton-sim-dir"),
        ("--triton-sim-report=html:/proc/version/sim.html", "cannot write the html report"),
        ("--triton-sim-report=markdown:/dev/full", "No space left on device"),
    ],
)
def test_a_place_that_cannot_be_written_is_a_usage_error(project, argument, fix):
    project.ops(scale())
    result = project.run(argument)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert fix in result.text
    assert "Traceback" not in result.text


@pytest.fixture
def resolved(monkeypatch):
    """Receives the run's scope, and how often each folder was listed to find it."""
    resolve, scandir, found = scope.resolve, os.scandir, {"listings": collections.Counter()}

    def count(folder):
        found["listings"][str(folder)] += 1
        return scandir(folder)

    def watch(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(os, "scandir", count)
            found["scope"] = resolve(*arguments)
        return found["scope"]

    monkeypatch.setattr(scope, "resolve", watch)
    return found


def test_no_folder_is_listed_twice(collected, resolved):
    collected("-o", "testpaths=tests", "pkg", "tests")
    assert max(resolved["listings"].values()) == 1


def test_a_package_root_may_hold_kernels_itself(project, collected, resolved):
    project.ops(scale("d"))
    collected()
    assert str(project.path) in resolved["scope"].package_roots
