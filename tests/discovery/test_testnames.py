from pathlib import PurePath

import pytest

from pytest_triton_sim.discovery.testnames import is_test_code, may_be_test_id


@pytest.mark.parametrize("node_id", ["test_a[1]", "TestA", "NormTest", "Case::test_a", "a_test"])
def test_ids_of_tests(node_id):
    assert may_be_test_id(node_id)


@pytest.mark.parametrize("node_id", ["_latest_fwd", "LATEST", "_fwd[fastest]"])
def test_ids_that_only_hold_the_letters(node_id):
    assert not may_be_test_id(node_id)


def test_test_code_is_told_by_any_part_of_its_path():
    paths = ["tests/utils.py", "ops/test_a.py", "conftest.py", "ops/latest.py"]
    assert [is_test_code(PurePath(path)) for path in paths] == [True, True, True, False]
