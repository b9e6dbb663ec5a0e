"""Finds the masked accesses that the compiler does not trim to their mask.

For these it moves the whole tile and applies the mask afterwards. Its IR then has addresses that
the kernel never asked for, which must not be reported as the kernel's overruns.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

from pytest_triton_sim.compiler.ir import locations
from pytest_triton_sim.compiler.ir.locations import Place

_ALIAS = re.compile(r"^(#loc\d*) = (.*)", re.MULTILINE)
#: A file's name may hold what looks like an alias.
_IN_LOCATION = re.compile(rf"{locations.STRING}|#loc\d*")
#: A mask is the operand after the address and any value.
_MASKED = r"tt\.(?:load %\S+,|store %\S+, %\S+,|atomic_rmw .*%\S+, %\S+,) (?!{true})"
#: An atomic without a mask gets this one.
_TRUE = re.compile(r"(%\S+) = arith\.constant (?:dense<true>|true)")
_BOUNDARY_CHECKED = r"tt\.(?:load|store) .*boundaryCheck"
_TRIM, _SELECT = r"memref\.subview (?!%alloc)", r"arith\.select .*tensor<"


@dataclass(frozen=True)
class Untrimmed:
    """The lines of masked accesses that may leave their tensor although the kernel is right."""

    #: Those that may begin before its start.
    start: tuple[Place, ...] = ()
    #: Those that may run past its end.
    end: tuple[Place, ...] = ()


def untrimmed(ttir: str, linalg: str) -> Untrimmed:
    """Reads Triton's IR and the adapter's. A block pointer is trimmed only at an axis's end."""
    checked = _locations(_BOUNDARY_CHECKED, ttir)
    trimmed = _locations(_TRIM, linalg) - _locations(_SELECT, linalg)
    true = "|".join(rf"{name}\b" for name in _TRUE.findall(ttir)) or "$"
    whole = (_locations(_MASKED.format(true=true), ttir) | checked) - trimmed
    return Untrimmed(_lines(whole | checked), _lines(whole))


def _locations(op: str, ir: str) -> set[str]:
    """The location of each such op, with columns and without aliases."""
    aliases = dict(_ALIAS.findall(ir))

    def spelled(text: str) -> str:
        return _IN_LOCATION.sub(lambda m: spelled(aliases[m[0]]) if m[0] in aliases else m[0], text)

    return {spelled(each) for each in re.findall(rf"{op}.* loc\((#loc\d*)\)$", ir, re.MULTILINE)}


def _lines(spelled: set[str]) -> tuple[Place, ...]:
    return tuple(sorted({frame for location in spelled for frame in locations.frames(location)}))
