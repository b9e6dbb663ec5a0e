"""Plans the search for drivers: the files that may launch each kernel, likeliest first."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pytest_triton_sim.discovery.driver_kinds import DriverKinds
from pytest_triton_sim.discovery.helpers import Helpers
from pytest_triton_sim.discovery.imports import Project
from pytest_triton_sim.discovery.kernels import gc_paused
from pytest_triton_sim.discovery.limits import LIMITS
from pytest_triton_sim.discovery.loading import Loading
from pytest_triton_sim.discovery.marked_files import find_marked_files
from pytest_triton_sim.discovery.outline import Definition
from pytest_triton_sim.discovery.ranking import Ranking, is_named_like
from pytest_triton_sim.discovery.reach import Reach, is_table
from pytest_triton_sim.discovery.task_files import find_model_file, find_task_file
from pytest_triton_sim.model import DriverKind, Kernel
from pytest_triton_sim.system.files import relative


@dataclass(frozen=True)
class Candidate:
    """A file that may launch a kernel."""

    #: Its absolute path.
    file: str
    #: How it is run. One file may be a candidate of several kinds.
    kind: DriverKind
    #: How many names lie between it and the kernel. None if it only imports the kernel's module.
    distance: int | None
    #: Its top-level tests and classes from which a chain of names leads to the kernel.
    owners: tuple[str, ...] = ()
    #: The file that defines a generated operator's inputs.
    task_file: str | None = None
    #: The `owners`, without those that only call other methods of a class on the way.
    leading: tuple[str, ...] = ()
    #: The file that defines a generated operator's `Model`.
    model_file: str | None = None

    @property
    def is_far(self) -> bool:
        """Whether its chain of names is so long that it may lead to the kernel by chance."""
        return (self.distance or 0) > LIMITS.max_blamed_distance


@dataclass(frozen=True)
class LeftOut:
    """Says that files lead to a kernel which the search will not try."""

    #: The name of the table through which they do, and its file from the root, if there is one.
    table: tuple[str, str] | None = None


@dataclass(frozen=True)
class Plan:
    """What the source text tells of a project's drivers."""

    #: The candidates of each kernel that is not a device function, by its id.
    candidates: dict[str, tuple[Candidate, ...]] = field(default_factory=dict)
    #: The test files that may have markers.
    marked: tuple[str, ...] = ()
    #: For each driver's file, the files of the modules that may not be on its path, by name.
    helpers: dict[str, dict[str, str]] = field(default_factory=dict)
    #: For each kernel that more files lead to than are tried, by its id.
    left_out: dict[str, LeftOut] = field(default_factory=dict)


@dataclass(frozen=True)
class Eligible:
    """The files that may serve as each kind of driver."""

    tests: frozenset[Path]
    scripts: frozenset[Path]
    generated: frozenset[Path]


_JIT_DEFINITION = re.compile(rb"jit\b[^\n]*\n\s*def (\w+)")
_Found = dict[tuple[Path, DriverKind], Candidate]


@gc_paused()
def plan(
    kernels: Sequence[Kernel], files: Sequence[Path], eligible: Eligible, project: Project
) -> Plan:
    """Ranks the drivers of `kernels` among the project's `files`."""
    planner = _Planner(files, eligible, project)
    marked = planner.find_marked()
    planned = {k.id: planner.find_candidates(k) for k in kernels if not k.inlined}
    candidates = {id: best for id, (best, _) in planned.items()}
    left_out = {id: rest for id, (_, rest) in planned.items() if rest}
    used = sorted({*marked, *(each.file for best in candidates.values() for each in best)})
    helpers = {file: planner.loading.helpers_of(Path(file)) for file in used}
    return Plan(candidates, marked, helpers, left_out)


def _likely_ids(files: Sequence[Path], project: Project) -> list[str]:
    """About the ids of the project's jit functions. Parsing every file would take seconds."""
    return [
        f"{relative(file, project.root)}::{name.decode()}"
        for file in files
        for name in _JIT_DEFINITION.findall(project.source(file).data)
    ]


class _Planner:
    """Turns the users of a kernel into the eligible drivers that can load it."""

    def __init__(self, files: Sequence[Path], eligible: Eligible, project: Project) -> None:
        self._eligible = eligible
        self._project = project
        self._ranking = Ranking(_likely_ids(files, project))
        self._reach = Reach(files, project)
        self._helpers = Helpers(files, project)
        self.loading = Loading(files, project, self._reach, self._helpers)
        self._kinds = DriverKinds(
            eligible.tests, eligible.scripts, eligible.generated, self._reach, self.loading
        )
        self._behind = functools.cache(lambda table: self._follow_names(table.file, table.name)[0])
        self._importers = functools.cache(self._find_importers)
        self._path_from_root = functools.cache(lambda file: relative(file, project.root))

    def find_marked(self) -> tuple[str, ...]:
        drivers = sorted(self._eligible.tests | self._eligible.scripts)
        marked = find_marked_files(drivers, self._project, self._reach, self.loading)
        return tuple(str(file) for file in marked if self._kinds.has_tests(file))

    def find_candidates(self, kernel: Kernel) -> tuple[tuple[Candidate, ...], LeftOut | None]:
        """The best candidates, and what is left out.

        One more than is tried is kept, so that a reason can say so.
        """
        home = self._project.spell(self._project.root / kernel.file)
        found, users = self._follow_names(home, kernel.name, stops_at_tables=True)
        tables = list(filter(is_table, users))
        for table in tables:
            for key, each in self._through_table(table, users[table] + 1, home).items():
                found.setdefault(key, each)
        for file in self._importers(home, direct_only=bool(found)):
            found.setdefault((file, "test"), Candidate(str(file), "test", None))

        def rank(each: Candidate) -> tuple[object, ...]:
            path = self._path_from_root(each.file)
            return self._ranking.key(kernel, path, each.kind, each.distance)

        named = {(file, owner) for (file, _), each in found.items() for owner in each.owners}
        owners = {user for user in users if (user.file, user.name) in named}
        leading = {
            (str(user.file), user.name)
            for user in self._reach.leading(home, kernel.name, set(users), owners)
        }

        entrances = self._reach.entrances(users)

        def with_leading(each: Candidate) -> Candidate:
            if not each.leading and self._only_shares_a_name(each, entrances, home):
                return each
            names = each.leading or (name for name in each.owners if (each.file, name) in leading)
            return replace(each, leading=tuple(names))

        ranked = sorted(map(with_leading, found.values()), key=rank)
        best = tuple(map(self._with_task, ranked[: LIMITS.max_files + 1]))
        return best, self._find_left_out(ranked, tables, home)

    def _only_shares_a_name(
        self, candidate: Candidate, entrances: dict[Path, set[Definition]], home: Path
    ) -> bool:
        """Whether a long chain starts at a name, such as `main`, that the file has from elsewhere.

        A back end has the names of what it replaces, but then its test is near, or named like it.
        """
        file = Path(candidate.file)
        if not candidate.is_far or file == home or is_named_like(file.stem, home.stem):
            return False
        loaded = self.loading.loaded_by(file)
        return all(
            used.file not in loaded and self._reach.is_defined_in(used.name, loaded)
            for used in entrances.get(file, ())
        )

    def _find_left_out(
        self, ranked: Sequence[Candidate], tables: Sequence[Definition], home: Path
    ) -> LeftOut | None:
        tried = {(Path(each.file), each.kind) for each in ranked[: LIMITS.max_files]}
        for table in tables:
            others = (file for file, _ in self._behind(table).keys() - tried)
            if any(self.loading.may_load(file, home) for file in others):
                return LeftOut((table.name, self._path_from_root(table.file)))
        return LeftOut() if any(each.leading for each in ranked[LIMITS.max_files :]) else None

    def _through_table(self, table: Definition, distance: int, home: Path) -> _Found:
        """The drivers that use a table. Of many, only those count that are named like `home`."""
        behind = self._behind(table)
        return {
            (file, kind): replace(
                each, distance=distance + (each.distance or 0), leading=each.owners
            )
            for (file, kind), each in behind.items()
            if len(behind) <= LIMITS.max_files or is_named_like(file.stem, home.stem)
            if self.loading.may_load(file, home)
        }

    def _follow_names(
        self, home: Path, name: str, stops_at_tables: bool = False
    ) -> tuple[_Found, dict[Definition, int]]:
        """The drivers from which names lead to a name, and how far each definition between is."""
        found: _Found = {}
        users: dict[Definition, int] = {}
        levels_left = LIMITS.spare_levels
        levels = self._reach.users_by_distance(home, name, stops_at_tables)
        for distance, level in enumerate(levels):
            users.update(dict.fromkeys(level, distance))
            for user in level:
                kind = self._kinds.kind_of(user)
                if kind and self.loading.may_load(user.file, home):
                    known = found.get((user.file, kind), Candidate(str(user.file), kind, distance))
                    found[user.file, kind] = replace(known, owners=(*known.owners, user.name))
            if len(found) > LIMITS.max_files:
                levels_left -= 1
            if not levels_left:
                break
        return found, users

    def _find_importers(self, home: Path, direct_only: bool) -> list[Path]:
        """The eligible test files that import a module, or are it."""
        imports = self.loading.imported_by if direct_only else self.loading.loaded_by
        found = (file for file in self._eligible.tests if file == home or home in imports(file))
        return [file for file in found if not self._kinds.script_tests(file)]

    def _with_task(self, candidate: Candidate) -> Candidate:
        if candidate.kind != "generated":
            return candidate
        file = Path(candidate.file)
        task = find_task_file(file, self._reach, self._helpers)
        model = find_model_file(file, task, self._reach, self._helpers)
        task_file, model_file = (str(path) if path else None for path in (task, model))
        return replace(candidate, task_file=task_file, model_file=model_file)
