"""From a Launch to the compiler's input. The only module here that uses Triton's private API.

It takes the steps of `JITFunction.run` and `triton.compile`, which cannot be called themselves:
they ask the runtime driver for the device.
"""

from __future__ import annotations

import functools
import re
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pytest_triton_sim.compiler import gaps, releases
from pytest_triton_sim.compiler.failures import Refusal, brief, rejected, tool_limit
from pytest_triton_sim.compiler.ir.locations import Place
from pytest_triton_sim.compiler.triton_ir import TritonIr
from pytest_triton_sim.launch.rebuild import rebuild
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.model import Reason

#: 3.2.0's adapter turns a scalar division into a vector one. To prevent that, the division is
#: disguised as an op that the adapter leaves alone and never makes itself.
_DIVISION, _DISGUISE = "arith.divf", "math.copysign"
_SCALAR_DIVISION = re.compile(rf"{_DIVISION}(?= \S+ \S+ : b?f\d)")
#: How often the adapter is run again after a crash.
_RETRIES = 3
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
    #: The launch's options that the imitated release does not know.
    dropped_options: tuple[str, ...]


@dataclass(frozen=True)
class _Parsed:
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


def to_triton_ir(launch: Launch, soc: str) -> TritonIr:
    """Runs Triton's front end on a launch, or raises `Refusal`."""
    return _parse(launch, soc).ir


def lower(launch: Launch, soc: str, release: releases.Release) -> Lowered:
    """Runs Triton's front end and its adapter on a launch, or raises `Refusal`."""
    from triton.backends.ascend import compiler as ascend

    parsed = _parse(launch, soc)
    ttir, metadata = parsed.ir.text, parsed.metadata
    adapt = functools.partial(
        ascend.ttir_to_linalg, metadata=metadata, opt=parsed.options, named_ops=True
    )
    try:
        linalg = _to_linalg(functools.partial(_retry_after_crash, adapt), ttir, release)
    except subprocess.CalledProcessError as error:
        output = error.stderr.decode("utf-8", "replace")
        print(output)
        raise rejected("triton-adapter-opt", error.returncode, output, launch) from None
    return Lowered(
        ascend._parse_linalg_metadata(linalg, metadata)[0],
        releases.flags(release, parsed.given, launch.environment, ttir),
        parsed.ir,
        tuple(sorted(parsed.given.keys() - parsed.known - release.flags.keys())),
    )


def _parse(launch: Launch, soc: str) -> _Parsed:
    from triton._C.libtriton import ir
    from triton.backends.ascend import compiler as ascend
    from triton.backends.compiler import GPUTarget

    try:
        rebuilt = rebuild(launch)
    except Exception as error:
        raise tool_limit("bundling", f"{type(error).__name__}: {error}") from error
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
        raise _front_end_error(error, launch) from error
    quiet = backend.parse_options({"debug": False})  # Or each stage is dumped in the home folder.
    try:
        ttir = str(ascend.make_ttir(module, metadata, quiet))
    except RuntimeError as error:
        raise tool_limit("compiling", f"Triton's own passes failed: {error}") from error
    return _Parsed(TritonIr(ttir, tuple(passed)), given, known, metadata, quiet)


def _retry_after_crash(adapt: Callable[[str], str], ttir: str) -> str:
    """Runs the adapter again if it is killed: on some kernels it corrupts its heap now and then."""
    for _ in range(_RETRIES):
        try:
            return adapt(ttir)
        except subprocess.CalledProcessError as error:
            if error.returncode > 0:
                raise
    return adapt(ttir)


def _to_linalg(adapt: Callable[[str], str], ttir: str, release: releases.Release) -> str:
    """Runs the adapter. Scalar divisions stay scalar if the release, or the adapter, needs that."""
    disguised = _SCALAR_DIVISION.sub(_DISGUISE, ttir)
    if not release.divides_scalars:
        try:
            return adapt(ttir)
        except subprocess.CalledProcessError:  # It can fail on a quotient that is in an address.
            if disguised == ttir:
                raise
    return adapt(disguised).replace(_DISGUISE, _DIVISION)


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


def _front_end_error(error: BaseException, launch: Launch) -> Refusal:
    """The refusal for Triton's nested errors, at the innermost line of the user's code."""
    innermost = error
    place, at, text = None, None, ""
    link: BaseException | None = error
    while link is not None:
        innermost = link
        source, node = getattr(link, "src", None), getattr(link, "node", None)
        for function in launch.functions:
            if source == function.source and hasattr(node, "lineno"):
                place = Place(function.file, function.line + getattr(node, "lineno", 1) - 1)
                at, text = node, function.source
        link = link.__cause__
    if feature := gaps.find_missing_feature(error, at, text, launch):
        return gaps.refuse_for_lack_of(feature, place)
    kind, said = type(innermost).__name__, getattr(innermost, "error_message", "")
    message = said or f"{kind}: {innermost}"
    if kind == "CompileTimeAssertionFailure":
        message = f"static_assert failed: {said}".rstrip(": ")
    if "NotImplemented" in message:  # A gap in this release of Triton, not a fault in the kernel.
        return tool_limit("compiling", message, place)
    return Refusal(Reason("compiling", brief(message), "error", *(place or (None, None))))
