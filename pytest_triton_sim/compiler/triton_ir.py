"""Gives a launch's Triton IR, in the generic form that `ir/reader.py` reads."""

from __future__ import annotations

import subprocess
from dataclasses import dataclass

from pytest_triton_sim.compiler import toolchain
from pytest_triton_sim.compiler.failures import tool_limit


@dataclass(frozen=True)
class TritonIr:
    """A kernel as Triton's front end leaves it. Its accesses are those of the source."""

    text: str
    #: The parameters that are left after specialization, in order.
    parameters: tuple[str, ...]


def in_generic_form(ir: TritonIr) -> TritonIr:
    text = run_adapter(ir.text, "--mlir-print-op-generic", "--mlir-print-debuginfo")
    return TritonIr(text, ir.parameters)


def run_adapter(text: str, *arguments: str) -> str:
    """What the adapter prints for Triton's IR. Raises `Refusal` if it fails."""
    command = [str(toolchain.adapter()), *arguments]
    ended = subprocess.run(command, input=text, capture_output=True, encoding="utf-8", check=False)
    if ended.returncode:
        raise tool_limit("checking", f"Triton's IR cannot be printed: {ended.stderr:.200}")
    return ended.stdout
