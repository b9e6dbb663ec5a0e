"""Tells how a definition can be run: as a test, as a script, or as a generated operator."""

from __future__ import annotations

import functools
from pathlib import Path

from pytest_triton_sim.discovery import marker
from pytest_triton_sim.discovery.loading import Loading
from pytest_triton_sim.discovery.outline import SCRIPT, Definition
from pytest_triton_sim.discovery.reach import Reach
from pytest_triton_sim.discovery.testnames import has_test, is_test_class, is_test_function
from pytest_triton_sim.model import DriverKind

_BUILT_IN_FIXTURES = frozenset({"capsys", "monkeypatch", "request", "tmp_path", "tmpdir"})
#: The markers that give a test its arguments.
_PARAMETRIZING = ("parametrize", marker.NAME)


class DriverKinds:
    """Judges by what a file holds, as a file's name often misleads.

    `tests`, `scripts` and `generated` are the files that are eligible as each kind of driver.
    """

    def __init__(
        self,
        tests: frozenset[Path],
        scripts: frozenset[Path],
        generated: frozenset[Path],
        reach: Reach,
        loading: Loading,
    ) -> None:
        self._tests = tests
        self._scripts = scripts
        self._generated = generated
        self._reach = reach
        self._loading = loading
        self._with_fixtures = set(reach.files_with("fixture"))
        self.script_tests = functools.cache(self._find_script_tests)

    def kind_of(self, definition: Definition) -> DriverKind | None:
        """The kind of driver that would run a definition, if its file is eligible."""
        file, name = definition.file, definition.name
        if name == SCRIPT:
            return "script" if self._is_script(file) else None
        if script_tests := self.script_tests(file):
            has_other_tests = has_test(self._reach.defined(file) - script_tests)
            if name in script_tests or not has_other_tests:
                return None
        if name == "ModelNew" and file in self._generated:
            return "generated"
        if file in self._tests:
            return "test"
        # An operator module may hold its own tests, whatever it is called.
        if file in self._scripts and self._is_runnable_test(definition):
            return "test"
        return None

    def has_tests(self, file: Path) -> bool:
        """Whether a file is named as a test file, or holds a test that pytest can run."""
        if file in self._tests:
            return True
        definitions = self._reach.definitions(file)
        return self._loading.parses(file) and any(map(self._is_runnable_test, definitions))

    def _is_runnable_test(self, definition: Definition) -> bool:
        """Whether pytest can run this. One with parameters that nothing supplies is a helper."""
        if definition.kind == "variable":
            return False
        if is_test_function(definition.name):
            is_parametrized = not definition.attributes.isdisjoint(_PARAMETRIZING)
            may_use_fixtures = definition.file in self._with_fixtures
            return is_parametrized or may_use_fixtures or not definition.parameters
        words = definition.names | definition.attributes
        return is_test_class(definition.name) or "TestCase" in words

    def _is_script(self, file: Path) -> bool:
        """Whether a file may be run. One named as a test may, if pytest could not run all of it."""
        if file in self._scripts:
            return True
        if file not in self._tests:
            return False
        bases = [base for each in self._reach.definitions(file) for base in each.bases]
        has_tests = has_test(self._reach.defined(file)) or any("TestCase" in each for each in bases)
        return bool(self.script_tests(file)) or not has_tests

    def _find_script_tests(self, file: Path) -> set[str]:
        """The tests that get their arguments from their file's script code, and from no fixture."""
        if file not in self._tests and file not in self._scripts:
            return set()
        definitions = self._reach.definitions(file)
        called = _used_by_script(definitions)
        fixtures = _BUILT_IN_FIXTURES.union(
            *map(self._reach.defined, self._loading.conftests_of(file)),
            (each.name for each in definitions if "fixture" in each.names | each.attributes),
        )
        return {
            each.name
            for each in definitions
            if is_test_function(each.name) and each.name in called
            if each.attributes.isdisjoint(_PARAMETRIZING)
            if not fixtures.issuperset(each.parameters)
        }


def _used_by_script(definitions: list[Definition]) -> set[str]:
    """The names that a file's script code uses, itself or through the file's definitions."""
    used = {SCRIPT}
    while True:
        names = {name for each in definitions if each.name in used for name in each.names}
        if names <= used:
            return used
        used |= names
