import json
import os
import subprocess
import sys

import pytest
from support.trees import KERNEL, write

from pytest_triton_sim.cli import main
from pytest_triton_sim.discovery.imports import Project
from pytest_triton_sim.discovery.kernels import find_kernels
from pytest_triton_sim.discovery.parallel import FILES_PER_WORKER
from pytest_triton_sim.discovery.sources import python_files

FILES = {
    "repo/pyproject.toml": "",
    "repo/ops/a.py": KERNEL,
    "repo/more/b.py": "import triton\nfrom ops.a import k\n@triton.jit\ndef outer(): k()",
}


@pytest.fixture
def kernels(tmp_path, monkeypatch, capsys):
    write(tmp_path, FILES)

    def run(*arguments, cwd="repo"):
        monkeypatch.chdir(tmp_path / cwd)
        return main(["kernels", *arguments]), *capsys.readouterr()

    return run


def test_plain_listing(kernels):
    assert kernels(".")[1].splitlines() == [
        "more/b.py::outer  (line 4)",
        "ops/a.py::k  (line 3, inlined)",
        "2 jit functions, 1 inlined",
    ]


@pytest.mark.parametrize(
    ("cwd", "file"),
    [
        ("repo", "ops/a.py"),
        (".", "repo/ops/a.py"),
        ("repo/ops", "a.py"),
        ("repo/more", "../ops/a.py"),
    ],
)
def test_json_is_relative_to_here_and_sees_the_rest_of_the_project(kernels, cwd, file):
    code, out, err = kernels(file, file, "--json", cwd=cwd)
    assert (code, err) == (0, "")
    assert json.loads(out) == [
        {"id": f"{file}::k", "name": "k", "file": file, "line": 3, "inlined": True}
    ]


def test_two_projects_at_once(kernels, tmp_path):
    write(tmp_path, {"second/setup.py": "", "second/c.py": KERNEL})
    found = json.loads(kernels("repo/ops", "second", "--json", cwd=".")[1])
    assert [each["id"] for each in found] == ["repo/ops/a.py::k", "second/c.py::k"]


def test_no_kernels_is_an_empty_list(kernels, tmp_path):
    write(tmp_path, {"repo/host/c.py": ""})
    assert kernels("host", "--json") == (0, "[]\n", "")


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("repo/nowhere", "repo/nowhere: no such file"),
        ("repo/pyproject.toml", "repo/pyproject.toml: not a Python file"),
        ("repo/ops", "repo/ops/bad.py:4: syntax error"),
    ],
)
def test_bad_input(kernels, tmp_path, path, message):
    write(tmp_path, {"repo/ops/bad.py": KERNEL + "def f(:"})
    code, out, err = kernels(path, "--json", cwd=".")
    assert (code, out) == (2, "")
    assert err.startswith(f"triton-sim kernels: {message}")


def test_a_bare_process_needs_no_locale_and_imports_nothing_heavy(tmp_path):
    write(tmp_path, {"算子.py": KERNEL + "x = '\\d'"})
    script = (
        "import sys; from pytest_triton_sim.cli import main; main(['kernels', '.', '--json']);"
        "assert not {'pytest', 'triton', 'torch', 'pandas'} & set(sys.modules)"
    )
    command = [sys.executable, "-W", "error", "-c", script]
    done = subprocess.run(
        command, cwd=tmp_path, env={**os.environ, "LC_ALL": "C"}, capture_output=True, check=True
    )
    assert [each["id"] for each in json.loads(done.stdout)] == ["算子.py::k"]


def test_many_files_give_the_same_on_several_cores(tmp_path):
    caller = "import triton\nfrom k0 import k\n@triton.jit\ndef outer(): k()"
    count = 2 * FILES_PER_WORKER
    write(tmp_path, {f"k{n}.py": KERNEL for n in range(count)} | {"caller.py": caller})
    command = [sys.executable, "-m", "pytest_triton_sim", "kernels", "--json", "."]

    def run():
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    serial = find_kernels(python_files([tmp_path]), Project(tmp_path)).kernels
    assert [kernel.id for kernel in serial if kernel.inlined] == ["k0.py::k"]
    keys = ("id", "name", "file", "line", "inlined")
    assert json.loads(run().stdout) == [{key: vars(each)[key] for key in keys} for each in serial]
    write(tmp_path, {"k7.py": "import triton\ndef ("})
    broken = run()
    assert broken.returncode == 2
    assert "k7.py:2: syntax error" in broken.stderr
