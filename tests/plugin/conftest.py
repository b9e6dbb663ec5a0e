import pytest
from support.project import Project


@pytest.fixture
def project(pytester, monkeypatch):
    monkeypatch.delenv("SOC_VERSION", raising=False)
    return Project(pytester)
