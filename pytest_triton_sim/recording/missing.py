"""Skips driver files that would only fail to import a module that other files have missed.

This wins no kernel. It saves time where one absent package breaks a whole suite.
"""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_triton_sim.discovery import sources
from pytest_triton_sim.discovery.limits import LIMITS
from pytest_triton_sim.recording.job import Job
from pytest_triton_sim.recording.steps import Ending, StepRun
from pytest_triton_sim.system import codec
from pytest_triton_sim.system.files import write_atomically


@dataclass(frozen=True)
class _Failure:
    """A file that could not be imported."""

    file: str
    conftests: tuple[str, ...]
    #: The module that was not found, and then the modules that were importing it.
    chain: tuple[str, ...]
    #: What the file had imported before, none of which supplied the module.
    before: tuple[str, ...]


def remember_failure(job: Job, conftests: tuple[str, ...], runs: Sequence[StepRun]) -> None:
    """Tells all workers, if a file has failed on a missing module before it did anything else."""
    if job.kind != "survey" and len(runs) == 1 and (chain := runs[0].ending.missing):
        names = list(_leading_imports(job.files[0]))
        if (at := _first_among(names, chain)) is not None:
            failure = _Failure(job.files[0], conftests, chain, tuple(names[:at]))
            write_atomically(_folder(job) / f"{Path(job.folder).name}.json", codec.dumps(failure))


def predict_failure(job: Job, conftests: tuple[str, ...]) -> Ending | None:
    """How a file's import would end, if it must meet a module that enough others have missed.

    A file that could first supply the module, by code or by an import of its own, gets its try.
    """
    failures = [codec.loads(_Failure, path.read_bytes()) for path in _folder(job).glob("*.json")]
    if job.kind == "survey" or len(failures) < LIMITS.files_missing_a_module:
        return None
    file = Path(job.files[0])
    names = list(_leading_imports(str(file)))
    for module in sorted({failure.chain[0] for failure in failures}):
        alike = [f for f in failures if f.chain[0] == module and _imports_alike(f, file, conftests)]
        harmless = {name for failure in alike for name in failure.before}
        at = _first_among(names, [name for failure in alike for name in failure.chain])
        if (
            len(alike) >= LIMITS.files_missing_a_module
            and at is not None
            and harmless.issuperset(names[:at])
        ):
            reason = f"it imports what other drivers could not: no module named {module!r}"
            return Ending("failed", reason, missing=(module,))
    return None


def _imports_alike(failure: _Failure, file: Path, conftests: tuple[str, ...]) -> bool:
    """Whether names mean the same modules in two files, whose own folders come first."""
    folders = {file.parent, Path(failure.file).parent}
    tops = {name.partition(".")[0] for name in (*failure.chain, *failure.before)}
    beside = (folder / (top + end) for folder in folders for top in tops for end in ("", ".py"))
    return failure.conftests == conftests and (
        len(folders) == 1 or not any(map(Path.exists, beside))
    )


def _first_among(names: Sequence[str], modules: Sequence[str]) -> int | None:
    """The index of the first name that is one of the modules, or inside one."""
    starts = tuple(f"{module}." for module in modules)
    return next((at for at, name in enumerate(names) if f"{name}.".startswith(starts)), None)


def _leading_imports(file: str) -> Iterator[str]:
    """The names that a file imports before any other statement, but for Python's own."""
    try:
        body = sources.parse(Path(file)).body
    except sources.SourceError:
        return
    for node in body:
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and not node.level:
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            continue
        else:
            return
        yield from (n for n in names if n.partition(".")[0] not in sys.stdlib_module_names)


def _folder(job: Job) -> Path:
    return Path(job.setup.scratch, "missing")
