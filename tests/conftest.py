import linecache
import os

import pytest
from support.project import Project

pytest_plugins = ["support.capture_fixtures", "support.offline_fixtures"]


@pytest.fixture
def project(pytester, monkeypatch):
    monkeypatch.delenv("SOC_VERSION", raising=False)
    return Project(pytester)


@pytest.fixture(autouse=True)
def true_sources():
    """Rebuilding a kernel in this process leaves only a part of its file in `linecache`."""
    yield
    for file, entry in list(linecache.cache.items()):
        if entry[:2] == (0, None) and os.path.isabs(file) and os.access(file, os.R_OK):  # noqa: PTH117
            del linecache.cache[file]
