"""One rule says whose a file is."""

import json

import pytest

import pytest_triton_sim
from pytest_triton_sim.sandbox.ownership import belongs_to_project


@pytest.mark.parametrize(
    ("path", "is_own"),
    [
        ("/repo", True),
        ("/repo/ops/norm.py", True),
        ("/repo/my-packages/norm.py", True),
        ("/tests/test_norm.py", True),
        ("/repository/norm.py", False),
        ("/repo/.venv/lib/python3.11/site-packages/torch/__init__.py", False),
        ("/repo/usr/lib/python3/dist-packages", False),
        ("<string>", False),
    ],
)
def test_a_project_owns_its_folders_but_for_what_is_installed_there(path, is_own):
    assert belongs_to_project(path, ["/repo", "/tests"]) is is_own


@pytest.mark.parametrize("module", [json, pytest_triton_sim])
def test_python_and_the_plugin_are_never_the_projects(module):
    assert not belongs_to_project(module.__file__, ["/"])
