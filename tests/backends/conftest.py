import contextlib
import subprocess
import sys

import pytest
from support import fake_cann
from support.fake_cann import warm
from support.fake_cann.project import Project

from pytest_triton_sim.backends import host


@pytest.fixture
def cann(tmp_path_factory, monkeypatch):
    cann = fake_cann.install(tmp_path_factory.mktemp("cann"), monkeypatch)
    yield cann
    assert cann.survivors() == []


@pytest.fixture(scope="session")
def warm_socket(tmp_path_factory):
    path = str(tmp_path_factory.mktemp("warm") / "socket")
    command = [sys.executable, "-m", warm.__name__, path]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=fake_cann.TESTS, **pipes) as process:
        assert process.stdout.readline() == b"ready\n"
        yield path


@pytest.fixture
def warm_torch(warm_socket, monkeypatch):
    """Spares each of msprof's applications the import of torch."""
    monkeypatch.setenv(warm.VARIABLE, warm_socket)


@pytest.fixture
def project(cann, tmp_path_factory):
    return Project(tmp_path_factory, cann)


@pytest.fixture(scope="session")
def ascend_host(tmp_path_factory, warm_socket):
    """For a run that several tests share: a `with` block that has a fake CANN and a project."""

    @contextlib.contextmanager
    def enter(has_npu=False):
        with pytest.MonkeyPatch.context() as monkeypatch:
            cann = fake_cann.install(tmp_path_factory.mktemp("cann"), monkeypatch)
            monkeypatch.setenv(warm.VARIABLE, warm_socket)
            monkeypatch.setenv(host.NPU_VARIABLE, "1" if has_npu else "0")
            yield cann, Project(tmp_path_factory, cann)
            assert cann.survivors() == []

    return enter
