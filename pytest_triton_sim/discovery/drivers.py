"""Finds the files that may launch each kernel, and ranks them, likeliest first."""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pytest_triton_sim.discovery.helpers import Helpers
from pytest_triton_sim.discovery.imports import Project
from pytest_triton_sim.discovery.kernels import gc_paused
from pytest_triton_sim.discovery.marker import NAME, resembles
from pytest_triton_sim.discovery.outline import SCRIPT, Definition, Outline
from pytest_triton_sim.discovery.reach import Reach
from pytest_triton_sim.discovery.testnames import has_test, is_test_class, is_test_function
from pytest_triton_sim.model import DriverKind, Kernel
from pytest_triton_sim.system.files import relative

#: A kernel that this many files did not launch needs a marker more than it needs another try.
MAX_CANDIDATES = 4

_KINDS: tuple[DriverKind, ...] = ("test", "generated", "script")
_DYNAMIC_IMPORTS = frozenset({"importlib", "__import__", "runpy", "importorskip", "pkgutil"})
_BENCHMARK = re.compile(r"(?<![a-z])(bench|perf(ormance)?(?![a-z]))")
_BUILT_IN_FIXTURES = frozenset({"capsys", "monkeypatch", "request", "tmp_path", "tmpdir"})
_INPUT_FUNCTIONS = frozenset({"get_inputs", "get_input_groups"})
_IMPLEMENTATION_SUFFIX = re.compile(
    r"_(triton(_ascend)?(_impl|_baseline|_optimized)?|optimized(_code)?|generated(_code)?|impl)"
    r"(_best)?$"
)


@dataclass(frozen=True)
class Candidate:
    """A file that may launch a kernel."""

    file: str
    kind: DriverKind
    distance: int | None  # How many names lie between them. None: it only imports the module.
    owners: tuple[str, ...] = ()  # Its tests that may lead to the kernel.
    task_file: str | None = None  # Where a generated operator's inputs are defined.
    leading: tuple[str, ...] = ()  # The owners that do more than use a class's other methods.


@dataclass(frozen=True)
class Plan:
    """The candidates of all but device functions, by id, and the files that may have markers.

    `helpers` has, for each driver, the files of the modules that it may not find on its path.
    """

    candidates: dict[str, tuple[Candidate, ...]] = field(default_factory=dict)
    marked: tuple[str, ...] = ()
    helpers: dict[str, dict[str, str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Eligible:
    """The files that may serve as each kind of driver."""

    tests: frozenset[Path]
    scripts: frozenset[Path]
    generated: frozenset[Path]


@gc_paused()
def plan(
    kernels: Sequence[Kernel], files: Sequence[Path], eligible: Eligible, project: Project
) -> Plan:
    """Rank the drivers of `kernels` among the project's `files`."""
    finder = _CandidateFinder(files, eligible, project, _common_words(kernels))
    drivers = sorted(eligible.tests | eligible.scripts)
    marked = tuple(map(str, finder.may_be_marked(drivers)))
    candidates = {k.id: finder.candidates(k) for k in kernels if not k.inlined}
    used = sorted({*marked, *(each.file for found in candidates.values() for each in found)})
    return Plan(candidates, marked, {file: finder.helpers_of(Path(file)) for file in used})


class _CandidateFinder:
    """Turns the users of a kernel into the eligible drivers that can load it."""

    def __init__(
        self, files: Sequence[Path], eligible: Eligible, project: Project, common_words: set[str]
    ) -> None:
        self._reach = reach = Reach(files, project)
        self._conftests = {file for file in files if file.name == "conftest.py"}
        self._common_words = common_words
        self._eligible = eligible
        self._project = project
        self._loaded = functools.cache(self._find_loaded)
        self._script_tests = functools.cache(self._find_script_tests)
        self._importers = functools.cache(self._find_importers)
        self._helpers = helpers = Helpers(files, project)
        self._imports = functools.cache(
            lambda file: frozenset((*project.imports(file), *helpers.of(file).values()))
        )
        self._closure = functools.cache(lambda file: frozenset(project.closure(file)))
        self._parses = functools.cache(lambda file: isinstance(project.outline(file), Outline))
        self._shown = functools.cache(lambda file: relative(file, project.root))
        self._dynamic = {f for word in _DYNAMIC_IMPORTS for f in reach.files_with(word)}
        self._with_fixtures = set(reach.files_with("fixture"))
        # A misspelt marker is looked at too, but not a function such as `triton_sum`.
        words = (word for word in reach.files_by_word if word.startswith("tr") and resembles(word))
        self._marking = {
            file
            for word in words
            for file in reach.files_with(word)
            if word == NAME or f"mark.{word}".encode() in project.source(file).data
        }

    def candidates(self, kernel: Kernel) -> tuple[Candidate, ...]:
        """The best candidates: one over `MAX_CANDIDATES` at most, so that a reason can say so."""
        home = self._project.spell(self._project.root / kernel.file)
        found: dict[tuple[Path, DriverKind], Candidate] = {}
        users: set[Definition] = set()
        levels_left = 4  # A file further out may still rank higher, by its name.
        for distance, level in enumerate(self._reach.users_by_distance(home, kernel.name)):
            users.update(level)
            for user in level:
                if (kind := self._kind(user)) and self._can_load(user.file, home):
                    new = Candidate(str(user.file), kind, distance)
                    known = found.get((user.file, kind), new)
                    found[user.file, kind] = replace(known, owners=(*known.owners, user.name))
            levels_left -= len(found) > MAX_CANDIDATES
            if not levels_left:
                break
        for file in self._importers(home, direct_only=bool(found)):
            found.setdefault((file, "test"), Candidate(str(file), "test", None))
        keywords = _words(kernel.id) - self._common_words
        ranked = sorted(found.values(), key=lambda c: _rank(c, self._shown(c.file), keywords))
        ranked = ranked[: MAX_CANDIDATES + 1]
        named = {(Path(each.file), owner) for each in ranked for owner in each.owners}
        owners = {user for user in users if (user.file, user.name) in named}
        near = self._reach.leading(home, kernel.name, users, owners)
        leading = {(str(user.file), user.name) for user in near}
        return tuple(
            replace(
                each,
                task_file=self._task_file(Path(each.file)) if each.kind == "generated" else None,
                leading=tuple(name for name in each.owners if (each.file, name) in leading),
            )
            for each in ranked
        )

    def helpers_of(self, driver: Path) -> dict[str, str]:
        """The helpers of all that a driver loads. Of two of a name, its own wins."""
        files = [*sorted(self._loaded(driver)[0]), driver]
        return {name: str(path) for file in files for name, path in self._helpers.of(file).items()}

    def may_be_marked(self, drivers: Sequence[Path]) -> list[Path]:
        """The drivers that load a file with markers. All do, if nothing is seen to load one."""
        if not self._marking:
            return []
        loaders = [f for f in drivers if not self._marking.isdisjoint(self._loaded(f)[0])]
        unloaded = self._marking.difference(*(self._loaded(file)[0] for file in loaders))
        from_plugin = any(map(self._is_marker_plugin, unloaded))
        return list(filter(self._has_tests, drivers if from_plugin else loaders))

    def _is_marker_plugin(self, file: Path) -> bool:
        """Whether a file makes markers for the tests of others, as a plugin does."""
        definitions = self._reach.definitions(file)
        makes_markers = any({"mark", NAME} <= d.names | d.attributes for d in definitions)
        has_tests = has_test(self._reach.defined(file))
        return makes_markers and not has_tests and file.name != "conftest.py"

    def _has_tests(self, file: Path) -> bool:
        return file in self._eligible.tests or (
            self._parses(file) and any(map(self._is_runnable_test, self._reach.definitions(file)))
        )

    def _kind(self, user: Definition) -> DriverKind | None:
        """The kind of driver that would run a definition, if its file is eligible."""
        if user.name == SCRIPT:
            return "script" if self._is_script(user.file) else None
        given = self._script_tests(user.file)
        if given and (user.name in given or not has_test(self._reach.defined(user.file) - given)):
            return None
        if user.name == "ModelNew" and user.file in self._eligible.generated:
            return "generated"
        # An operator module may hold its own tests, whatever it is called.
        holds_its_own = user.file in self._eligible.scripts and self._is_runnable_test(user)
        return "test" if holds_its_own or user.file in self._eligible.tests else None

    def _is_script(self, file: Path) -> bool:
        """Whether a file may be run. One named as a test may, if pytest could not run all of it."""
        if file in self._eligible.scripts or file not in self._eligible.tests:
            return file in self._eligible.scripts
        has_tests = has_test(self._reach.defined(file))
        has_cases = any(
            "TestCase" in base for d in self._reach.definitions(file) for base in d.bases
        )
        return bool(self._script_tests(file)) or not (has_tests or has_cases)

    def _find_script_tests(self, file: Path) -> set[str]:
        """The tests that get their arguments from their file's script code, and from no fixture."""
        if file not in self._eligible.tests and file not in self._eligible.scripts:
            return set()
        definitions = self._reach.definitions(file)
        called = {SCRIPT}
        while more := {n for d in definitions if d.name in called for n in d.names} - called:
            called |= more
        conftests = self._conftests.intersection(each / "conftest.py" for each in file.parents)
        fixtures = _BUILT_IN_FIXTURES.union(
            *map(self._reach.defined, conftests),
            (each.name for each in definitions if "fixture" in each.names | each.attributes),
        )
        return {
            each.name
            for each in definitions
            if is_test_function(each.name) and each.name in called
            if each.attributes.isdisjoint(("parametrize", NAME))
            if not fixtures.issuperset(each.parameters)
        }

    def _is_runnable_test(self, found: Definition) -> bool:
        """Whether pytest can run this. One with parameters that nothing supplies is a helper."""
        if found.kind == "variable":
            return False
        if is_test_function(found.name):
            marked = not found.attributes.isdisjoint(("parametrize", NAME))
            return marked or found.file in self._with_fixtures or not found.parameters
        return is_test_class(found.name) or "TestCase" in found.names | found.attributes

    def _can_load(self, driver: Path, home: Path) -> bool:
        loaded, is_dynamic = self._loaded(driver)
        return is_dynamic or home in loaded or not self._parses(driver)

    def _find_loaded(self, driver: Path) -> tuple[frozenset[Path], bool]:
        """What running a file imports, and whether some of it imports by computed names."""
        conftests = (folder / "conftest.py" for folder in driver.parents)
        starts = [driver, *self._conftests.intersection(conftests)]
        # Many drivers import the same few modules, whose closures are then found once.
        imported = {file for start in starts for file in self._imports(start)}
        loaded = frozenset(starts).union(imported, *map(self._closure, imported))
        return loaded, not loaded.isdisjoint(self._dynamic)

    def _find_importers(self, home: Path, direct_only: bool) -> list[Path]:
        """The eligible test files that import a module, or are it."""
        imports = self._imports if direct_only else lambda file: self._loaded(file)[0]
        found = (file for file in self._eligible.tests if file == home or home in imports(file))
        return [file for file in found if not self._script_tests(file)]

    def _task_file(self, file: Path) -> str | None:
        """The file that defines a generated operator's inputs."""
        defined = self._reach.defined
        if defined(file) & _INPUT_FUNCTIONS:
            return str(file)
        stem = _IMPLEMENTATION_SUFFIX.sub("", file.stem)
        names = [stem + suffix for suffix in ("_torch", "", "_task")]
        for path in (file.with_name(f"{name}.py") for name in names):
            if path != file and path.is_file():
                return str(path)
        with_inputs = (p for p in file.parent.glob("*.py") if defined(p) & _INPUT_FUNCTIONS)
        tasks = [path for path in with_inputs if "ModelNew" not in defined(path)]
        if len(tasks) == 1:
            return str(tasks[0])
        # Benchmarks keep their tasks in a tree of their own, under the same names.
        named = (path for name in names for path in self._helpers.nearest_named(name, file))
        elsewhere = (p for p in named if "Model" in defined(p) and "ModelNew" not in defined(p))
        return next(map(str, elsewhere), None)


def _rank(candidate: Candidate, file: str, keywords: frozenset[str]) -> tuple[object, ...]:
    """The sort key of a candidate. Near is likely, and so is a path like the kernel's."""

    def similarity(text: str) -> float:
        words = _words(text) - {"test", "tests", "py"}
        alike = [w for w in words if any(w.startswith(t) or t.startswith(w) for t in keywords)]
        return len(alike) / (len(words) or 1)

    folder, _, name = file.rpartition("/")
    score = (candidate.distance or 0) - 5 * similarity(name) - similarity(folder)
    score += 2 * bool(_BENCHMARK.search(file))  # Its shapes are large, and it repeats them.
    return candidate.distance is None, score, len(name), file, _KINDS.index(candidate.kind)


def _common_words(kernels: Sequence[Kernel]) -> set[str]:
    """The words in most ids of a large project, such as `backends`, which tell nothing."""
    counts = Counter(word for kernel in kernels for word in _words(kernel.id))
    return {word for word, count in counts.items() if count > max(20, 0.8 * len(kernels))}


@functools.lru_cache(maxsize=2**14)
def _words(text: str) -> frozenset[str]:
    return frozenset(word for word in re.split(r"[\W_]+", text.lower()) if len(word) > 1)
