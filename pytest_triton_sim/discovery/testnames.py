"""Tells tests from other code by name, following pytest's default prefixes."""

from __future__ import annotations

import re
from collections.abc import Iterable
from fnmatch import fnmatch
from pathlib import PurePath

_TEST_STARTS_A_WORD = re.compile(r"(?<![a-zA-Z])(test|TEST)|Test")


def is_test_function(name: str) -> bool:
    """Whether pytest would collect a function or method of this name."""
    return name.startswith("test")


def is_test_class(name: str) -> bool:
    """Whether pytest would collect a class of this name, whatever its bases."""
    return name.startswith("Test")


def has_test(names: Iterable[str]) -> bool:
    """Whether any of these names is a test function's or a test class's."""
    return any(is_test_function(name) or is_test_class(name) for name in names)


def is_test_file(file: PurePath, patterns: Iterable[str]) -> bool:
    """Whether pytest would collect this file, given the patterns of its `python_files`."""
    return any(
        fnmatch(str(file), f"*/{pattern}") if "/" in pattern else fnmatch(file.name, pattern)
        for pattern in patterns
    )


def is_test_code(path: PurePath) -> bool:
    """Whether a path, relative to the project, is a test file, a conftest or in a test folder."""
    return any(part.startswith(("test", "conftest")) for part in path.parts)


def may_be_test_id(node_id: str) -> bool:
    """Whether the part of an id after `file.py::` may name a test.

    "Test" may start any word, since unittest also collects a class such as `NormTest`.
    """
    return _TEST_STARTS_A_WORD.search(node_id) is not None


def tests_among(words: Iterable[str]) -> set[str]:
    """The words of a text that name a test or its file, which `testing` and `tests` do not."""
    return {word for word in words if word.startswith("test_")}
