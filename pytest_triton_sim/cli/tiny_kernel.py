"""A tiny kernel whose profile shows that a back end works."""

from __future__ import annotations

import time
from pathlib import Path

from pytest_triton_sim.backends.protocol import Backend, NoProfile, Request
from pytest_triton_sim.backends.simulator import deadlock
from pytest_triton_sim.diagnosis import wording
from pytest_triton_sim.diagnosis.diagnose import SourceLine, diagnose
from pytest_triton_sim.launch import spec
from pytest_triton_sim.model import Case, Reason

_ELEMENTS = 256
_KERNEL = """\
def doctor_double(source, target, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(source + offsets)
    tl.store(target + offsets, values + values)
"""


def profile(backend: Backend, folder: Path, timeout: float) -> str:
    """Profiles the kernel, and words the result."""
    launch, path = tiny_launch(folder), folder / "launch.json"
    spec.save(launch, path)
    attempt = folder / "attempt"
    attempt.mkdir(mode=0o700)
    started = time.monotonic()
    found = backend.profile(Request(launch, path, attempt, timeout))
    case = diagnose(Case("doctor", "missing"), found, lambda file, line: SourceLine(file))
    if found.timing is not None:  # A device gives a time, and no source lines.
        return f"{wording.timing(case)}, in {time.monotonic() - started:.0f} s"
    if case.cycles is None or not case.hot_lines:
        lacking = "source lines" if case.cycles else "elapsed cycles"
        raise NoProfile(Reason(f"the profile has no {lacking}", "; ".join(case.notes)))
    return (
        f"{case.status} at {wording.tilde(case)}{case.cycles:,} cycles, hottest on line "
        f"{case.hot_lines[0].line}, in {time.monotonic() - started:.0f} s"
    )


def tiny_launch(folder: Path) -> spec.Launch:
    source = folder / "doctor_kernel.py"
    source.write_text(_KERNEL, encoding="utf-8")
    language = {"kind": "triton", "module": "triton.language", "text": ""}
    # msprof's parser hangs at one core count, which depends on the host.
    blocks = 2 if deadlock.parser_threads() == 1 else 1
    size = blocks * _ELEMENTS
    return spec.Launch(
        functions=(spec.Function("doctor_double", str(source), 1, _KERNEL, {"tl": language}),),
        symbol="doctor_double",
        grid=(blocks, 1, 1),
        parameters=("source", "target", "BLOCK"),
        tensors={
            name: spec.Tensor(storage, 0, (size,), (1,), "float32", 4)
            for storage, name in enumerate(("source", "target"))
        },
        scalars={"BLOCK": _ELEMENTS},
        constexprs=("BLOCK",),
        storages=(spec.Storage(4 * size, None),) * 2,
        inputs="cpu",
    )
