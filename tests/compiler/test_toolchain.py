"""`create` on synthetic installations: metadata and empty files in a temporary folder."""

import subprocess
import sys

import pytest
from support import needs

from pytest_triton_sim.backends import offline
from pytest_triton_sim.compiler import private_env
from pytest_triton_sim.errors import UserError

FILES = (
    "triton/__init__.py",
    "triton/_C/libtriton.so",
    "triton/backends/ascend/triton-adapter-opt",
    "ascendnpuir/bin/bishengir-compile",
    "ascendnpuir/bin/bishengir-opt",
    "pybind11/__init__.py",
    "torch/__init__.py",
)
GOOD = {"triton_ascend": "3.2.0", "ascendnpu_ir": "1.2.0"}


@pytest.fixture
def create(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_SIM_HOME", str(tmp_path / "home"))

    def run(
        versions=GOOD, without="", soc="Ascend910B1", private=False, platform="linux", mode=0o755
    ):
        if private:
            (private_env.folder() / "bin").mkdir(parents=True)
            (private_env.folder() / private_env.READY).touch()
            private_env.python(private_env.folder()).touch(0o755)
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
            patch.setattr(sys, "platform", platform)
            for name in ("torch", "triton", "pybind11"):
                patch.delitem(sys.modules, name, raising=False)
            return offline.create(soc)

    return run


def test_a_whole_installation(create):
    backend = create()
    assert backend.toolchain == {
        "triton-ascend": "3.2.0",
        "ascendnpu-ir": "1.2.0",
        "model": "4",
        "defaults": "3.2.2",
    }
    assert (backend.name, backend.soc, backend.needs_tensor_data) == (
        "offline",
        "Ascend910B1",
        False,
    )


@pytest.mark.parametrize(
    ("versions", "is_private", "defaults"),
    [
        (GOOD, False, "3.2.2"),
        ({**GOOD, "torch_npu": "2.7.1"}, False, "3.2.0"),
        ({"triton_ascend": "3.2.0"}, True, "3.2.0"),
        ({"triton": "3.9.0"}, True, "3.2.2"),
        ({"triton": "3.9.0", "torch_npu": "2.7.1"}, True, "3.2.2"),
        ({**GOOD, "triton_ascend": "3.2.1"}, True, "3.2.1"),
        ({"triton_ascend": "3.2.1"}, True, "3.2.1"),
        ({"triton_ascend": "3.2.2", "triton": "3.5.0"}, True, "3.2.2"),
    ],
)
def test_the_defaults_are_the_users_own_or_the_newest(create, versions, is_private, defaults):
    backend = create(versions, private=True)
    assert backend.environment == (private_env.folder() if is_private else None)
    assert (backend.toolchain["triton-ascend"], backend.toolchain["defaults"]) == (
        "3.2.0",
        defaults,
    )


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"versions": {}}, "needs Huawei's compiler. Run `triton-sim setup`"),
        ({"versions": {**GOOD, "ascendnpu_ir": "1.1.0"}}, "1.2.0, not the 1.1.0 that is installed"),
        ({"versions": {**GOOD, "triton": "3.9.0"}}, "upstream Triton 3.9.0 has the same files"),
        ({"without": "triton/_C/libtriton.so"}, "libtriton.so is missing"),
        ({"without": "pybind11/__init__.py"}, "lacks pybind11"),
        ({"mode": 0o644}, "is not executable"),
        ({"versions": {}, "private": True, "without": "triton/__init__.py"}, "pip install triton"),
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
