"""`create` on synthetic installations: metadata and empty files in a temporary folder."""

import subprocess
import sys

import pytest
from support import needs

from pytest_triton_sim.backends import offline
from pytest_triton_sim.errors import UserError

FILES = (
    "triton/__init__.py",
    "triton/_C/libtriton.so",
    "triton/backends/ascend/triton-adapter-opt",
    "ascendnpuir/bin/bishengir-compile",
    "ascendnpuir/bin/bishengir-opt",
    "pybind11/__init__.py",
)
GOOD = {"triton_ascend": "3.2.0", "ascendnpu_ir": "1.2.0"}


@pytest.fixture
def create(tmp_path, monkeypatch):
    def run(
        versions=GOOD, without="", soc="Ascend910B1", python=(3, 11), platform="linux", mode=0o755
    ):
        for name, version in versions.items():
            (info := tmp_path / f"{name}-{version}.dist-info").mkdir()
            text = f"Name: {name.replace('_', '-')}\nVersion: {version}\n"
            (info / "METADATA").write_text(text, encoding="utf-8")
        for file in (each for each in FILES if each != without):
            (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / file).touch(mode)
        standard = [entry for entry in sys.path if "-packages" not in entry]
        with monkeypatch.context() as patch:
            patch.setattr(sys, "path", [*standard, str(tmp_path)])
            patch.setattr(sys, "version_info", python)
            patch.setattr(sys, "platform", platform)
            for name in ("triton", "pybind11"):
                patch.delitem(sys.modules, name, raising=False)
            return offline.create(soc)

    return run


def test_a_whole_installation(create):
    backend = create()
    assert backend.toolchain == {
        "triton-ascend": "3.2.0",
        "ascendnpu-ir": "1.2.0",
        "model": "2",
        "defaults": "3.2.0",
    }
    assert (backend.name, backend.soc, backend.needs_tensor_data) == (
        "offline",
        "Ascend910B1",
        False,
    )


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"versions": {}}, 'pip install ".[offline]"'),
        ({"versions": {"triton_ascend": "3.2.0"}}, "needs ascendnpu-ir."),
        ({"versions": {**GOOD, "ascendnpu_ir": "1.1.0"}}, "1.2.0, and 1.1.0 is installed"),
        ({"versions": {"triton": "3.9.0"}}, "pip uninstall -y triton"),
        ({"versions": {**GOOD, "triton": "3.9.0"}}, "overwritten each other's files"),
        ({"versions": {"triton_ascend": "3.2.2", "triton": "3.2.0"}}, "Leave this environment"),
        ({"without": "triton/_C/libtriton.so"}, "libtriton.so is missing"),
        ({"without": "pybind11/__init__.py"}, "pip install pybind11"),
        ({"mode": 0o644}, "is not executable"),
        ({"python": (3, 12)}, "needs Python 3.10 or 3.11"),
        ({"platform": "darwin"}, "needs Linux"),
        ({"soc": "910b3"}, "Did you mean Ascend910B3?"),
        ({"soc": "Ascend950PR_9589"}, "cannot estimate for Ascend950PR_9589"),
    ],
)
def test_a_fault_names_its_fix(create, fault, words):
    with pytest.raises(UserError) as caught:
        create(**fault)
    assert words in str(caught.value)


@needs.compiler
def test_creating_imports_nothing_heavy():
    script = (
        "import sys; from pytest_triton_sim.backends import offline; offline.create('Ascend910B1');"
        "print({'triton', 'torch', 'pandas', 'numpy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
