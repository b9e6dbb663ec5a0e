import pytest
from support.synthetic_runs import SyntheticProject


@pytest.fixture
def project(pytester, monkeypatch):
    """In this folder, measurements are made up. Tests of real runs share a `SharedProject`."""
    return SyntheticProject(pytester, monkeypatch)
