"""From a Launch to the compiler's input. The only module here that uses Triton's private API.

It takes the steps of `JITFunction.run` and `triton.compile`, which cannot be called themselves:
they ask a driver for the device.
"""

from __future__ import annotations

import os
import subprocess
from dataclasses import dataclass
from typing import Any

from pytest_triton_sim.compiler.failures import Refusal, brief, rejected, tool_limit
from pytest_triton_sim.compiler.ir.locations import Place
from pytest_triton_sim.launch.rebuild import rebuild
from pytest_triton_sim.launch.spec import Launch, Tensor
from pytest_triton_sim.model import Reason

#: Launch options that triton-ascend hands to the compiler on the 910B and 910_93, and their flags.
_FLAGS = {
    "multibuffer": "enable-auto-multi-buffer",
    "enable_auto_bind_sub_block": "enable-auto-bind-sub-block",
    "enable_hivm_auto_cv_balance": "enable-hivm-auto-cv-balance",
    "sync_solver": "enable-hivm-graph-sync-solver",
    "unit_flag": "enable-hivm-unit-flag-sync",
    "inject_barrier_all": "enable-hivm-inject-barrier-all-sync",
    "inject_block_all": "enable-hivm-inject-block-all-sync",
    "limit_auto_multi_buffer_only_for_local_buffer": (
        "limit-auto-multi-buffer-only-for-local-buffer"
    ),
    "set_workspace_multibuffer": "set-workspace-multibuffer",
    "tile_mix_vector_loop": "tile-mix-vector-loop",
    "tile_mix_cube_loop": "tile-mix-cube-loop",
    "limit_auto_multi_buffer_of_local_buffer": "limit-auto-multi-buffer-of-local-buffer",
    "disable_auto_inject_block_sync": "disable-auto-inject-block-sync",
}
#: With this flag, one block per core loops over the grid.
BLOCKS_IN_A_LOOP = "--enable-auto-blockify-loop"
_ONLY_FOR_950 = {"compile_on_910_95": True, "compile_mode": "simt_only", "force_simt_only": True}


@dataclass(frozen=True)
class Lowered:
    """The compiler's input. `arguments` are those left after specialization, in order."""

    linalg: str
    flags: tuple[str, ...]
    arguments: tuple[Tensor | int | float, ...]
    dropped_options: tuple[str, ...]


@dataclass(frozen=True)
class _Pointer:
    """All that specialization asks of a tensor. Allocations are aligned, so the offset decides."""

    dtype: str
    byte_offset: int

    def data_ptr(self) -> int:
        return self.byte_offset


def import_problem() -> str | None:
    try:
        import triton.backends.ascend.compiler  # noqa: F401
    except Exception as error:
        return (
            f"triton-ascend does not import ({type(error).__name__}: {brief(str(error))}). "
            "Run: pip install --force-reinstall --no-deps triton-ascend==3.2.0"
        )
    return None


def lower(launch: Launch, soc: str) -> Lowered:
    """Runs Triton's front end on a launch, or raises `Refusal`."""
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
        module = ascend.make_ttir(module, metadata, quiet)
        linalg = ascend.ttir_to_linalg(module, metadata, quiet, named_ops=True)
    except subprocess.CalledProcessError as error:
        output = error.stderr.decode("utf-8", "replace")
        print(output)
        raise rejected("triton-adapter-opt", error.returncode, output, launch) from None
    except RuntimeError as error:
        raise tool_limit("compiling", f"Triton's own passes failed: {error}") from error
    flags = [f"--{flag}={metadata[k]}" for k, flag in _FLAGS.items() if metadata[k] is not None]
    if os.environ.get("TRITON_ALL_BLOCKS_PARALLEL", "").lower() in ("true", "1"):
        flags.append(BLOCKS_IN_A_LOOP)
    return Lowered(
        ascend._parse_linalg_metadata(linalg, metadata)[0],
        tuple(flags),
        tuple(launch.tensors[name] if name in launch.tensors else values[name] for name in passed),
        tuple(sorted(given.keys() - known)),
    )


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
    place, cause = None, error
    link: BaseException | None = error
    while link is not None:
        cause = link
        source, node = getattr(link, "src", None), getattr(link, "node", None)
        for function in launch.functions:
            if source == function.source and hasattr(node, "lineno"):
                place = Place(function.file, function.line + getattr(node, "lineno", 1) - 1)
        link = link.__cause__
    message = getattr(cause, "error_message", None) or f"{type(cause).__name__}: {cause}"
    if type(cause).__name__ == "CompileTimeAssertionFailure":
        message = f"static_assert failed: {getattr(cause, 'error_message', '')}".rstrip(": ")
    if "NotImplemented" in message:  # A gap in this release of Triton, not a fault in the kernel.
        return tool_limit("compiling", message, place)
    return Refusal(Reason("compiling", brief(message), "error", *(place or (None, None))))
