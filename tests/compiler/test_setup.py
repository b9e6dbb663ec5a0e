"""`triton-sim setup` when things go wrong. `.ci/check-install` has the real installation."""

import subprocess
import sys

import pytest
from support import needs

from pytest_triton_sim.cli import main
from pytest_triton_sim.compiler import private_env
from pytest_triton_sim.system import pythons


@pytest.fixture
def setup(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("TRITON_SIM_HOME", str(tmp_path / "home"))
    return lambda *words: (main(["setup", *map(str, words)]), capsys.readouterr().err)


def program(path, script):
    """A synthetic Python: a shell script."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("echo cpython 3.12", "is Python 3.12"),
        ("echo cpython 3.11; exit 1", "install python3.11-venv"),
        ("echo hello", "is no CPython 3"),
        (None, "cannot be run"),
    ],
)
def test_an_unfit_python_is_refused(setup, tmp_path, script, words):
    given = program(tmp_path / "python", script) if script else tmp_path / "absent"
    code, said = setup("--python", given)
    assert (code, words in said) == (2, True)
    assert not (tmp_path / "home").exists()


def test_no_python_is_found(setup, monkeypatch):
    monkeypatch.setattr(pythons, "candidates", lambda versions: [])
    code, said = setup()
    assert (code, "uv python install 3.11" in said) == (2, True)


def test_it_looks_where_tools_keep_pythons(tmp_path, monkeypatch):
    monkeypatch.setenv("PYENV_ROOT", str(tmp_path))
    kept = program(tmp_path / "versions/3.10.4/bin/python3.10", "")
    assert str(kept) in pythons.candidates(["3.11", "3.10"])


def test_it_leaves_a_folder_that_it_did_not_make(setup, tmp_path):
    (folder := private_env.folder()).mkdir(parents=True)
    (folder / "notes.txt").write_text("mine")
    code, said = setup("--python", program(tmp_path / "python", "echo cpython 3.11"))
    assert (code, "did not make it" in said) == (2, True)
    assert [each.name for each in folder.iterdir()] == ["notes.txt"]


def test_a_failed_step_is_not_taken_for_an_installation(setup, tmp_path):
    script = 'echo cpython 3.11; [ "$2" = -c ] || { echo no room; exit 3; }'
    code, said = setup("--python", program(tmp_path / "python", script))
    assert code == 2
    assert "venv exited with status 3" in said and "no room" in said
    assert not private_env.is_ready(private_env.folder())


@needs.compiler
def test_the_child_imports_only_what_setup_installs():
    script = (
        "import sys; before = set(sys.modules)\n"
        "from pytest_triton_sim.backends.offline import child; child.frontend.import_problem()\n"
        "print(*{name.partition('.')[0] for name in set(sys.modules) - before})"
    )
    imported = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    optional = {"__mp_main__", "typing_extensions", "pytest_triton_sim"}
    expected = {"msgspec", "numpy", "pybind11", "triton"}
    assert imported - sys.stdlib_module_names - optional == expected
