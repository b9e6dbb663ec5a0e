"""Splits the code behind a run in two: the operator's own, and what sets up its inputs.

A baseline's case may lapse because the second changed, but never because the first did.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath

from pytest_triton_sim.discovery.digests import CodeDigests
from pytest_triton_sim.discovery.drivers import Candidate
from pytest_triton_sim.discovery.testnames import has_test, is_test_code
from pytest_triton_sim.discovery.top_level import Statement
from pytest_triton_sim.recording.steps import StepRun
from pytest_triton_sim.system.files import relative

_MAKERS_OF_INPUTS = ("get_inputs", "get_input_groups", "get_init_inputs")


@dataclass(frozen=True)
class RunCode:
    """The fields of the same names in a `Driver`."""

    operator: tuple[str, ...]
    operator_digest: str | None
    setup_digest: str


def split_code(run: StepRun, candidate: Candidate, digests: CodeDigests) -> RunCode:
    """The operator is the run's kernels, and the functions that led to them but for the driver."""
    file = digests.project.spell(Path(candidate.file))
    kernels = _statements_at([launch.place for launch in run.recorded], digests)
    callers = _statements_at([each for launch in run.recorded for each in launch.callers], digests)
    with_kernels = {kernel.file for kernel in kernels}

    def is_driver(caller: Statement) -> bool:
        if candidate.kind == "generated":
            return False
        if caller.file not in with_kernels:
            path = PurePath(relative(caller.file, digests.project.root))
            return caller.file == file or is_test_code(path)
        # Beside the kernels, a function is the operator's if the driver can tell it what to do.
        is_test = has_test(caller.binds) or run.step.owner in caller.binds
        is_given_inputs = bool(caller.parameters) and caller.fixture_options is None
        return caller.file == file and (is_test or not is_given_inputs)

    own = dict.fromkeys([*kernels, *(caller for caller in callers if not is_driver(caller))])
    names = tuple(map(digests.name_of, own))
    setup = tuple(each for each in _setup(run, candidate, file, digests) if each not in own)
    return RunCode(
        names,
        digests.of_definitions(names) if names else None,
        digests.of_statements(setup, frozenset(own)),
    )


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


def _test_and_fixtures(owner: str, file: Path, digests: CodeDigests) -> list[Statement]:
    conftests = [
        folder / "conftest.py"
        for folder in file.parents
        if "conftest.py" in digests.project.listing(folder)
    ]
    statements = [each for path in (file, *conftests) for each in digests.module(path).statements]
    fixtures = [each for each in statements if each.fixture_options is not None]
    found = [*digests.module(file).by_name.get(owner, ())]
    found += (each for each in fixtures if "autouse" in (each.fixture_options or ()))
    for statement in found:  # It grows as we go.
        found += [
            each for each in fixtures if each.binds[0] in statement.parameters and each not in found
        ]
    return found
