"""The files that may launch each kernel, likeliest first."""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pytest_triton_sim.discovery.imports import Project
from pytest_triton_sim.discovery.kernels import collector_paused
from pytest_triton_sim.discovery.marker import NAME, resembles
from pytest_triton_sim.discovery.reach import SCRIPT, Reach, Unit
from pytest_triton_sim.model import DriverKind, Kernel
from pytest_triton_sim.system.files import relative

#: A kernel that this many files did not launch needs a marker more than it needs another try.
MAX_CANDIDATES = 4

_KINDS: tuple[DriverKind, ...] = ("test", "generated", "script")
_DYNAMIC_IMPORTS = frozenset({"importlib", "__import__", "runpy", "importorskip", "pkgutil"})
_BENCHMARK = re.compile(r"(?<![a-z])(bench|perf(ormance)?(?![a-z]))")
_INPUT_FUNCTIONS = frozenset({"get_inputs", "get_input_groups"})
_IMPLEMENTATION_SUFFIX = re.compile(
    r"_(triton(_ascend)?(_impl|_baseline|_optimized)?|optimized(_code)?|generated(_code)?|impl)$"
)


@dataclass(frozen=True)
class Candidate:
    """`distance` counts the names between the file and the kernel, and `owners` are its tests
    that mention the way. The `leading` ones do more than use another method of a class on that
    way. With no distance, the file only imports the kernel's module."""

    file: str
    kind: DriverKind
    distance: int | None
    owners: tuple[str, ...] = ()
    task_file: str | None = None
    leading: tuple[str, ...] = ()


@dataclass(frozen=True)
class Plan:
    """`candidates` are by id, for all but device functions.

    The files in `marked` may have `triton_sim` markers."""

    candidates: dict[str, tuple[Candidate, ...]] = field(default_factory=dict)
    marked: tuple[str, ...] = ()


@dataclass(frozen=True)
class Eligible:
    """The files that may serve as each kind of driver."""

    tests: frozenset[Path]
    scripts: frozenset[Path]
    generated: frozenset[Path]


@collector_paused()
def plan(
    kernels: Sequence[Kernel], files: Sequence[Path], eligible: Eligible, project: Project
) -> Plan:
    finder = _Finder(Reach(files), eligible, project, _common_words(kernels))
    drivers = sorted(eligible.tests | eligible.scripts)
    marked = tuple(map(str, finder.may_be_marked(drivers)))
    return Plan({k.id: finder.candidates(k) for k in kernels if not k.inlined}, marked)


class _Finder:
    def __init__(
        self, reach: Reach, eligible: Eligible, project: Project, common_words: set[str]
    ) -> None:
        self._reach = reach
        self._common_words = common_words
        self._eligible = eligible
        self._project = project
        self._loaded = functools.cache(self._find_loaded)
        self._importers = functools.cache(self._find_importers)
        self._imports = functools.cache(lambda file: frozenset(project.imports(file)))
        self._closure = functools.cache(lambda file: frozenset(project.closure(file)))
        self._shown = functools.cache(lambda file: relative(file, project.root))
        self._dynamic = {f for word in _DYNAMIC_IMPORTS for f in reach.files_with.get(word, ())}
        # A misspelt marker is looked at too, but not a function such as `triton_sum`.
        words = (word for word in reach.files_with if word.startswith("tr") and resembles(word))
        self._marking = {
            file
            for word in words
            for file in reach.files_with[word]
            if word == NAME or f"mark.{word}".encode() in file.read_bytes()
        }

    def candidates(self, kernel: Kernel) -> tuple[Candidate, ...]:
        """One more than `MAX_CANDIDATES` if there are more, so that a reason can say so."""
        home = self._project.spell(self._project.root / kernel.file)
        found: dict[tuple[Path, DriverKind], Candidate] = {}
        units: set[Unit] = set()
        rings_left = 4  # A file further out may still rank higher, by its name.
        for distance, ring in enumerate(self._reach.rings(home, kernel.name)):
            units.update(ring)
            for unit in ring:
                if (kind := self._kind(unit)) and self._can_load(unit.file, home):
                    new = Candidate(str(unit.file), kind, distance)
                    known = found.get((unit.file, kind), new)
                    found[unit.file, kind] = replace(known, owners=(*known.owners, unit.name))
            rings_left -= len(found) > MAX_CANDIDATES
            if not rings_left:
                break
        for file, kind in self._importers(home, direct_only=bool(found)):
            found.setdefault((file, kind), Candidate(str(file), kind, None))
        telling = _words(kernel.id) - self._common_words
        ranked = sorted(found.values(), key=lambda c: _rank(c, self._shown(c.file), telling))
        leading = {(str(u.file), u.name) for u in self._reach.leading(home, kernel.name, units)}
        return tuple(
            replace(
                self._with_task(each),
                leading=tuple(name for name in each.owners if (each.file, name) in leading),
            )
            for each in ranked[: MAX_CANDIDATES + 1]
        )

    def may_be_marked(self, drivers: Sequence[Path]) -> list[Path]:
        """The drivers that load a file with markers. All do, if nothing is seen to load one."""
        if not self._marking:
            return []
        loaders = [f for f in drivers if not self._marking.isdisjoint(self._loaded(f)[0])]
        unloaded = self._marking.difference(*(self._loaded(file)[0] for file in loaders))
        return list(
            filter(self._has_tests, drivers if any(map(self._is_helper, unloaded)) else loaders)
        )

    def _is_helper(self, file: Path) -> bool:
        """Whether a file makes markers for the tests of others, as a plugin does."""
        contents = self._reach.contents(file)
        makes_markers = any({"mark", NAME} <= u.names | u.members for u in contents.units)
        has_tests = any(unit.name.lower().startswith("test") for unit in contents.units)
        return makes_markers and not has_tests and file.name != "conftest.py"

    def _has_tests(self, file: Path) -> bool:
        return file in self._eligible.tests or (
            self._reach.contents(file).parses
            and any(self._is_test(u) for u in self._reach.contents(file).units if not u.is_method)
        )

    def _kind(self, unit: Unit) -> DriverKind | None:
        if unit.name == SCRIPT:
            return "script" if unit.file in self._eligible.scripts else None
        if unit.name == "ModelNew" and unit.file in self._eligible.generated:
            return "generated"
        # An operator module may hold its own tests, whatever it is called.
        holds_its_own = unit.file in self._eligible.scripts and self._is_test(unit)
        return "test" if holds_its_own or unit.file in self._eligible.tests else None

    def _is_test(self, unit: Unit) -> bool:
        """A `test_*` with parameters that pytest could not supply is a script's helper."""
        if unit.is_variable:
            return False
        if unit.name.startswith("test"):
            marked = not unit.members.isdisjoint(("parametrize", NAME))
            return marked or "fixture" in self._reach.words[unit.file] or not unit.parameters
        return unit.name.startswith("Test") or "TestCase" in unit.names | unit.members

    def _can_load(self, driver: Path, home: Path) -> bool:
        loaded, is_dynamic = self._loaded(driver)
        return is_dynamic or home in loaded or not self._reach.contents(driver).parses

    def _find_loaded(self, driver: Path) -> tuple[frozenset[Path], bool]:
        """What running a file imports, and whether some of it imports by computed names."""
        conftests = (folder / "conftest.py" for folder in driver.parents)
        starts = [driver, *(file for file in conftests if file in self._reach.words)]
        # Many drivers import the same few modules, whose closures are then found once.
        imported = {file for start in starts for file in self._imports(start)}
        loaded = frozenset(starts).union(imported, *map(self._closure, imported))
        return loaded, not loaded.isdisjoint(self._dynamic)

    def _find_importers(self, home: Path, direct_only: bool) -> list[tuple[Path, DriverKind]]:
        def imports(file: Path) -> bool:
            if file == home or home in self._imports(file):
                return True
            return not direct_only and home in self._loaded(file)[0]

        return [(file, "test") for file in self._eligible.tests if imports(file)]

    def _with_task(self, candidate: Candidate) -> Candidate:
        if candidate.kind != "generated":
            return candidate
        task = next(self._task_files(Path(candidate.file)), None)
        return replace(candidate, task_file=None if task is None else str(task))

    def _task_files(self, file: Path) -> Iterator[Path]:
        def has_inputs(path: Path) -> bool:
            return not _INPUT_FUNCTIONS.isdisjoint(self._reach.contents(path).defined)

        if has_inputs(file):
            yield file
        stem = _IMPLEMENTATION_SUFFIX.sub("", file.stem)
        named = (file.with_name(f"{stem}{suffix}.py") for suffix in ("_torch", "", "_task"))
        yield from (path for path in named if path != file and path.is_file())
        siblings = [path for path in sorted(file.parent.glob("*.py")) if has_inputs(path)]
        tasks = [path for path in siblings if "ModelNew" not in self._reach.contents(path).defined]
        if len(tasks) == 1:
            yield tasks[0]


def _rank(candidate: Candidate, file: str, telling: frozenset[str]) -> tuple[object, ...]:
    """Near in names is likely, and so is a path that resembles the kernel's."""

    def likeness(text: str) -> float:
        words = _words(text) - {"test", "tests", "py"}
        alike = [w for w in words if any(w.startswith(t) or t.startswith(w) for t in telling)]
        return len(alike) / (len(words) or 1)

    folder, _, name = file.rpartition("/")
    score = (candidate.distance or 0) - 5 * likeness(name) - likeness(folder)
    score += 2 * bool(_BENCHMARK.search(file))  # Its shapes are large, and it repeats them.
    return candidate.distance is None, score, len(name), file, _KINDS.index(candidate.kind)


def _common_words(kernels: Sequence[Kernel]) -> set[str]:
    """Words in the ids of most of a large project's kernels, such as `backends`, tell nothing."""
    counts = Counter(word for kernel in kernels for word in _words(kernel.id))
    return {word for word, count in counts.items() if count > max(20, 0.8 * len(kernels))}


@functools.lru_cache(maxsize=2**14)
def _words(text: str) -> frozenset[str]:
    return frozenset(word for word in re.split(r"[\W_]+", text.lower()) if len(word) > 1)
