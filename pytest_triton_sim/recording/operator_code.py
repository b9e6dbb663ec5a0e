"""Splits the code behind a run in two: the operator's own, and what sets up its inputs.

A baseline's case may lapse because the second changed, but never because the first did.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

from pytest_triton_sim.discovery.digests import CodeDigests
from pytest_triton_sim.discovery.drivers import Candidate
from pytest_triton_sim.discovery.outline import Import
from pytest_triton_sim.discovery.testnames import has_test, is_test_code
from pytest_triton_sim.discovery.top_level import Statement
from pytest_triton_sim.model import DriverKind
from pytest_triton_sim.recording.steps import StepRun
from pytest_triton_sim.system.files import relative

_MAKERS_OF_INPUTS = ("get_inputs", "get_input_groups", "get_init_inputs")
#: How the names start of the functions that pytest calls without being asked.
_HOOKS = ("setup_", "setUpModule", "pytest_generate_tests", "pytest_runtest_setup")

#: The methods by which a class is called, so that its own name says enough.
_CALLS_OF_A_CLASS = ("forward", "__call__")


@dataclass(frozen=True)
class RunCode:
    """The fields of the same names in a `Driver`."""

    operator: tuple[str, ...]
    operator_digest: str | None
    setup_digest: str


def operator_id(function: str, path: str, line: int, digests: CodeDigests) -> str:
    """The id that reports give a function that starts at a line, if it is an operator."""
    file = digests.project.spell(Path(path))
    statements = digests.module(file).statements
    name = next((each.binds[0] for each in statements if each.binds and each.holds(line)), function)
    if function not in (name, *_CALLS_OF_A_CLASS):
        name += f".{function}"
    return digests.name_of(file, name)


def split_code(run: StepRun, candidate: Candidate, digests: CodeDigests) -> RunCode:
    """The operator is the run's kernels, and the library's code that the driver calls or names."""
    file = digests.project.spell(Path(candidate.file))
    kernels = _statements_at([launch.place for launch in run.recorded], digests)
    sides = _Sides(run, candidate.kind, file, kernels, digests)
    launchers = _statements_at([c for launch in run.recorded for c in launch.callers[:1]], digests)
    callers = _statements_at([c for launch in run.recorded for c in launch.callers], digests)
    running = [
        each
        for each in callers
        if not sides.is_driver(each) and (each in launchers or sides.is_library(each))
    ]
    own = dict.fromkeys([*kernels, *running])
    setup = tuple(each for each in _setup(run, candidate, file, digests) if each not in own)
    definitions = [*((each.file, each.binds[0]) for each in own), *sides.named_by(setup)]
    names = tuple(dict.fromkeys(digests.name_of(*each) for each in definitions))
    return RunCode(
        names,
        digests.of_definitions(names) if own else None,
        digests.of_statements(setup, frozenset(own)),
    )


@dataclass(frozen=True)
class _Sides:
    """Tells a run's driver from the library that it calls."""

    run: StepRun
    kind: DriverKind
    #: The driver's file.
    file: Path
    #: The kernels that it launched.
    kernels: list[Statement]
    digests: CodeDigests

    def is_driver(self, statement: Statement) -> bool:
        """Whether it is surely the driver's own code."""
        if self.kind == "generated":
            return False
        if all(statement.file != kernel.file for kernel in self.kernels):
            return statement.file == self.file or is_test_code(self._path(statement))
        # Beside the kernels, a function is the operator's if the driver can tell it what to do.
        is_test = has_test(statement.binds) or self.run.step.owner in statement.binds
        is_given_inputs = bool(statement.parameters) and not statement.is_fixture
        return statement.file == self.file and (is_test or not is_given_inputs)

    def is_library(self, statement: Statement) -> bool:
        """Whether it leads to one of the kernels, or lies in the same top folder or file as one."""
        if any(self._path(statement).parts[0] == self._path(k).parts[0] for k in self.kernels):
            return True
        return not self.digests.used_by((statement,)).isdisjoint(self.kernels)

    def named_by(self, setup: Sequence[Statement]) -> Iterator[tuple[Path, str]]:
        """Yields the library's names that the driver's code imports, each with its file.

        A subclass, a `partial` or a planning function sets a tile without being on the stack.
        """
        pending = list(setup)
        for statement in pending:  # It grows as we go.
            used = [
                each
                for name in statement.code.uses
                for each in self.digests.module(statement.file).by_name.get(name[0], ())
            ]
            for file, name in self.digests.imported_by(statement):
                found = self.digests.statements_for(file, (name,))
                if any(self.is_library(each) and not self.is_driver(each) for each in found):
                    yield file, name
                else:
                    used += found
            pending += (each for each in dict.fromkeys(used) if each not in pending)

    def _path(self, statement: Statement) -> PurePath:
        return PurePath(relative(statement.file, self.digests.project.root))


def _statements_at(places: list[str], digests: CodeDigests) -> list[Statement]:
    """The definitions that hold these places, each once."""
    found: list[Statement] = []
    for place in dict.fromkeys(places):
        file, _, line = place.rpartition(":")
        statements = digests.module(digests.project.spell(Path(file))).statements
        found += (each for each in statements if each.binds and each.holds(int(line)))
    return list(dict.fromkeys(found))


def _setup(
    run: StepRun, candidate: Candidate, file: Path, digests: CodeDigests
) -> Iterator[Statement]:
    """The statements from which all the driver's own code can be reached."""
    if candidate.kind == "generated":
        task = digests.module(digests.project.spell(Path(candidate.task_file or file)))
        yield from (each for name in _MAKERS_OF_INPUTS for each in task.by_name.get(name, ()))
    elif candidate.kind == "script":
        yield from (each for each in digests.module(file).statements if not each.parameters)
    else:
        yield from _test_and_fixtures(run.step.owner or "", file, digests)


def _test_and_fixtures(owner: str, file: Path, digests: CodeDigests) -> Iterator[Statement]:
    """A test, and every fixture and hook within its reach, since it may ask for any as it runs."""
    conftests = [
        folder / "conftest.py"
        for folder in file.parents
        if digests.project.has_file(folder, "conftest.py")
    ]
    yield from digests.module(file).by_name.get(owner, ())
    files = [file, *conftests]
    for path in files:  # It grows as we go.
        module = digests.module(path)
        imported = [each for name in module.imports for each in _imported_as(name, path, digests)]
        yield from (each for each in (*module.statements, *imported) if each.is_fixture)
        for name, statements in module.by_name.items():
            if name.startswith(_HOOKS):
                yield from statements
        files += (each for each in _plugins(path, digests) if each not in files)


def _imported_as(name: str, file: Path, digests: CodeDigests) -> list[Statement]:
    """The statements that a file imports by a name, or with a star."""
    if name != "*":
        return digests.statements_for(file, (name,))
    stars = digests.module(file).imports["*"]
    return [each for star in stars for each in _statements_in(star, file, digests)]


def _plugins(file: Path, digests: CodeDigests) -> Iterator[Path]:
    """The project's files that a file names in `pytest_plugins`."""
    for statement in digests.module(file).by_name.get("pytest_plugins", ()):
        for text in statement.code.strings:
            found = _statements_in(Import(0, tuple(text.split("."))), file, digests)
            yield from (each.file for each in found[:1])


def _statements_in(module: Import, file: Path, digests: CodeDigests) -> list[Statement]:
    chain = digests.project.locate(file, module)
    source = digests.project.module_file(chain[-1]) if chain else None
    return digests.module(source).statements if source else []
