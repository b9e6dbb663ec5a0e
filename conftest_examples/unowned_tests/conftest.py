"""Marks tests that belong to someone else, without editing anything under `vendor/`."""

import pytest

SHAPES = {"test_softmax": {"rows": 48, "columns": 512}}


def pytest_collection_modifyitems(items):
    for item in items:
        if shape := SHAPES.get(item.originalname):
            item.add_marker(pytest.mark.triton_sim("_softmax", shape=shape, shrink=["rows"]))


def pytest_triton_sim_setup():
    """Runs in each driver's process. The vendor's own test runner makes this call for its tests."""
    import softmax

    softmax.init_device_properties()
