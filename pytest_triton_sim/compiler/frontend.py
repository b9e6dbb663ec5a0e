"""From a Launch to the compiler's input. The only module here that uses Triton's private API.

It takes the steps of `JITFunction.run` and `triton.compile`, which cannot be called themselves:
they ask the runtime driver for the device.
"""

from __future__ import annotations

import ast
import functools
import re
import signal
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from pytest_triton_sim.compiler import (
    divisions,
    gaps,
    keywords,
    locks,
    moved_names,
    patience,
    precisions,
    releases,
    toolchain,
)
from pytest_triton_sim.compiler.failures import (
    Refusal,
    brief,
    in_user_code,
    kernel_error,
    read_failure,
    rejected,
    tool_limit,
)
from pytest_triton_sim.compiler.ir.locations import Place
from pytest_triton_sim.compiler.ir.reader import read
from pytest_triton_sim.compiler.triton_ir import TritonIr, in_generic_form
from pytest_triton_sim.launch.rebuild import rebuild
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.model import Note, Reason

#: 3.2.0's adapter turns a scalar division into a vector one. To prevent that, the division is
#: disguised as an op that the adapter leaves alone and never makes itself.
_DIVISION, _DISGUISE = "arith.divf", "math.copysign"
_SCALAR_DIVISION = re.compile(rf"{_DIVISION}(?= \S+ \S+ : b?f\d)")
#: How often the adapter is run again after a crash.
_RETRIES = 3
#: A call that is left after Triton's own passes. No release's adapter takes one.
_CALL = gaps.Gap(
    "a call that cannot be inlined",
    "give the function one `return`, at its end, as with tl.where or masked loads, and no noinline",
)
#: Options that are dropped if they have these values, which only a 950 supports.
_ONLY_FOR_950 = {"compile_on_910_95": True, "compile_mode": "simt_only", "force_simt_only": True}


@dataclass(frozen=True)
class Lowered:
    """The input of Huawei's compiler."""

    #: The kernel in MLIR's linalg dialect, as Triton's adapter writes it.
    linalg: str
    #: The compiler's flags for the launch's options.
    flags: tuple[str, ...]
    #: What the adapter was given.
    source: TritonIr
    #: Where the release may do otherwise, as with options that were dropped.
    notes: tuple[Note, ...]


@dataclass(frozen=True)
class Parsed:
    """A launch after Triton's own passes."""

    ir: TritonIr
    #: The launch's options, and the names of those that Triton knows.
    given: dict[str, Any]
    known: set[str]
    #: Triton's own objects for the adapter.
    metadata: dict[str, Any]
    options: Any


@dataclass(frozen=True)
class _Pointer:
    """All that specialization asks of a tensor. Allocations are aligned, so the offset decides."""

    dtype: str
    byte_offset: int

    def data_ptr(self) -> int:
        return self.byte_offset


def import_problem() -> str | None:
    """Imports triton-ascend. Returns what went wrong, or None."""
    try:
        import triton.backends.ascend.compiler  # noqa: F401
    except Exception as error:
        return f"triton-ascend does not import ({type(error).__name__}: {brief(str(error))})"
    return None


def lower(parsed: Parsed, launch: Launch, release: releases.Release, linearizes: bool) -> Lowered:
    """Runs Triton's adapter, or raises `Refusal`."""
    from triton.backends.ascend import compiler as ascend

    ttir, metadata = parsed.ir.text, parsed.metadata | {"enable_linearize": linearizes}
    if release.slices_selects:
        metadata["enable_select_analysis"] = parsed.given.get("enable_select_analysis", True)
    adapt = functools.partial(
        ascend.ttir_to_linalg, metadata=metadata, opt=parsed.options, named_ops=True
    )
    try:
        linalg = _to_linalg(functools.partial(_retry_after_crash, adapt), ttir, release)
    except subprocess.CalledProcessError as error:
        raise _adapter_error(error, parsed.ir, launch, release) from None
    flags = releases.flags(release, parsed.given, launch.environment, ttir)
    may_loop = release.loops_over_grid and releases.BLOCKS_IN_A_LOOP in flags
    if may_loop and locks.takes_lock(parsed.ir, linalg, linearizes):
        flags = tuple(flag for flag in flags if flag != releases.BLOCKS_IN_A_LOOP)
    return Lowered(
        ascend._parse_linalg_metadata(linalg, metadata)[0],
        flags,
        parsed.ir,
        tuple(_notes(parsed, launch, release, linearizes)),
    )


def _notes(
    parsed: Parsed, launch: Launch, release: releases.Release, linearizes: bool
) -> Iterator[Note]:
    known = {*parsed.known, *release.flags, *([divisions.OPTION] if release.linearizes else [])}
    if dropped := sorted(parsed.given.keys() - known):
        yield Note("options-dropped", {"options": ", ".join(dropped)})
    yield from moved_names.note_first(launch, release)
    if linearizes and release.linearizes:
        yield from divisions.note_first(parsed.ir, launch)


def parse(launch: Launch, soc: str, release: releases.Release) -> Parsed:
    """Runs Triton's front end on a launch, or raises `Refusal`."""
    with precisions.as_in(release):
        return _parse(launch, soc, release)


def _parse(launch: Launch, soc: str, release: releases.Release) -> Parsed:
    from triton._C.libtriton import ir
    from triton.backends.ascend import compiler as ascend
    from triton.backends.compiler import GPUTarget

    try:
        rebuilt = rebuild(launch)
    except Exception as error:
        raise tool_limit("bundling", f"{type(error).__name__}: {error}") from error
    keywords.check(launch, ascend.NPUOptions.__dataclass_fields__, release)
    given = {**rebuilt.options, **(rebuilt.kernel.bishengir_option or {})}
    values = {name: given.pop(name, value) for name, value in rebuilt.scalars.items()}
    foreign = {key for key, value in _ONLY_FOR_950.items() if given.get(key) == value}
    known = ascend.NPUOptions.__dataclass_fields__.keys() - foreign
    backend = ascend.AscendBackend(GPUTarget("npu", soc, 0))
    options = backend.parse_options({key: given[key] for key in given if key in known})
    metadata = {"target": backend.target, "hash": "", **vars(options)}
    context = ir.context()
    ir.load_dialects(context)
    try:
        source, passed = _specialize(rebuilt.kernel, backend, launch, values)
        module = source.make_ir(
            options, backend.get_codegen_implementation(), backend.get_module_map(), context
        )
    except Exception as error:
        if gap := gaps.find_misread_annotation(error, rebuilt.kernel.params):
            raise gap.refusal(release, Place(launch.kernel.file, launch.kernel.line)) from error
        raise _front_end_error(error, launch, release) from error
    quiet = backend.parse_options({"debug": False})  # Or each stage is dumped in the home folder.
    try:
        ttir = str(ascend.make_ttir(module, metadata, quiet))
    except RuntimeError as error:
        raise tool_limit("compiling", f"Triton's own passes failed: {error}") from error
    return Parsed(TritonIr(ttir, tuple(passed)), given, known, metadata, quiet)


def _retry_after_crash(adapt: Callable[[str], str], ttir: str) -> str:
    """Runs the adapter again if it is killed: on some kernels it corrupts its heap now and then."""
    for _ in range(_RETRIES):
        try:
            return adapt(ttir)
        except subprocess.CalledProcessError as error:
            patience.check_exit(error.returncode)
            if error.returncode > 0:
                raise
    return adapt(ttir)


def _to_linalg(adapt: Callable[[str], str], ttir: str, release: releases.Release) -> str:
    """Runs the adapter. Scalar divisions stay scalar if they do in the release."""
    if not release.divides_scalars:
        return adapt(ttir)
    return adapt(_SCALAR_DIVISION.sub(_DISGUISE, ttir)).replace(_DISGUISE, _DIVISION)


def _adapter_error(
    error: subprocess.CalledProcessError, ir: TritonIr, launch: Launch, release: releases.Release
) -> Refusal:
    patience.check_exit(error.returncode)
    output = error.stderr.decode("utf-8", "replace")
    print(output)
    if "tt.call " in ir.text:
        module = read(in_generic_form(ir).text)
        call = next(op for op in module.root.inside() if op.name == "tt.call")
        return _CALL.refusal(release, in_user_code(module.frames(call), launch))
    failure = "triton-adapter-opt", error.returncode, output, launch
    is_its_own = f"triton-ascend {release.name}" == toolchain.FRONT_END
    if is_its_own and error.returncode != -signal.SIGKILL:
        detail, place = read_failure(*failure)
        return kernel_error(detail, "write it another way, or use a later triton-ascend", place)
    return rejected(*failure)


def _specialize(
    kernel: Any, backend: Any, launch: Launch, scalars: dict[str, Any]
) -> tuple[Any, list[str]]:
    """The source to compile, and the names of the parameters that did not become constants."""
    from triton.compiler import ASTSource

    pointers = {
        name: _Pointer(tensor.pointee or tensor.dtype, tensor.offset * tensor.itemsize)
        for name, tensor in launch.tensors.items()
    }
    kernel.create_binder(backend)
    bound, types, *_ = kernel.binder(**scalars, **pointers)
    variables = [parameter.name for parameter in kernel.params if not parameter.is_constexpr]
    signature = {k: "*i8" if t == "none" else t for k, t in zip(variables, types, strict=False)}
    attributes = backend.get_attrs_descriptor(kernel.params, tuple(bound.values()))
    ones = attributes.get_constants()
    constants = {
        p.name: bound[p.name]
        for p in kernel.params
        if p.is_constexpr or p.num in ones or bound[p.name] is None
    }
    passed = [name for name in variables if name not in constants]
    return ASTSource(kernel, signature, constants, attributes), passed


def _front_end_error(error: BaseException, launch: Launch, release: releases.Release) -> Refusal:
    """The refusal for Triton's nested errors, at the innermost line of the user's code."""
    innermost = error
    place, at, text = None, None, ""
    link: BaseException | None = error
    while link is not None:
        innermost = link
        source, node = getattr(link, "src", None), getattr(link, "node", None)
        # For `x += y`, Triton makes a node of its own, and only its operands have a line.
        nodes = ast.walk(node) if node else ()
        line = next((each.lineno for each in nodes if hasattr(each, "lineno")), None)
        for function in launch.functions:
            if source == function.source and line:
                place = Place(function.file, function.line + line - 1)
                at, text = node, function.source
        link = link.__cause__
    if gap := gaps.find(error, at, text, launch):
        return gap.refusal(release, place)
    kind, said = type(innermost).__name__, getattr(innermost, "error_message", "")
    message = said or f"{kind}: {innermost}"
    if kind == "CompileTimeAssertionFailure":
        message = f"static_assert failed: {said}".rstrip(": ")
    return Refusal(Reason("compiling", brief(message), "error", *(place or (None, None))))
