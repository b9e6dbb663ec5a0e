import pytest
from support.project import Project

pytest_plugins = ["support.capture_fixtures", "support.offline_fixtures"]


@pytest.fixture
def project(pytester, monkeypatch):
    monkeypatch.delenv("SOC_VERSION", raising=False)
    return Project(pytester)
