"""Finds `out-of-bounds` accesses, and the `index-overflow` that causes some of them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from pytest_triton_sim.accesses import addresses
from pytest_triton_sim.accesses.account import Access, Account
from pytest_triton_sim.accesses.accounting import take_account
from pytest_triton_sim.accesses.kernel import Kernel
from pytest_triton_sim.compiler.ir.reader import Op
from pytest_triton_sim.hazards import figures
from pytest_triton_sim.model import Figures, Hazard
from pytest_triton_sim.system.arithmetic import cdiv

#: A value that wraps is only meant to if something other than these comes between it and the
#: address, as the remainder does in a hash.
_LINEAR = (
    *("arith.addi", "arith.subi", "arith.muli", "arith.shli", "arith.extsi", "arith.trunci"),
    *("tt.addptr", "tt.advance", "tt.make_tensor_ptr", "tt.splat", "tt.broadcast"),
    *("tt.expand_dims", "scf.for", "scf.if"),
)
_RESULTS = {"arith.muli": "product", "arith.shli": "product", "arith.trunci": "cast"}


class _Extreme(NamedTuple):
    """The element of an access that lies furthest in one direction."""

    #: The bytes by which it leaves its storage. It is inside unless they are positive.
    beyond: int
    access: Access
    row: int
    #: Its first byte.
    place: int


def find(account: Account) -> Iterator[Hazard]:
    """Yields the hazard of each access that has one, the writes first."""
    kernel, extremes = account.kernel, _extremes(account)
    widened = {}
    if account.wrapped:
        widened = _extremes(take_account(kernel, account.contents, account.most_rows, widens=True))
    for op in sorted(extremes, key=lambda each: each.name == "tt.load"):
        worst = max(extremes[op], key=lambda each: each.beyond)
        meant = widened.get(op, ())
        cause = _wrapping_cause(op, account, is_outside=worst.beyond > 0)
        is_moved = [each.place for each in meant] != [each.place for each in extremes[op]]
        if cause and meant and is_moved and all(each.beyond <= 0 for each in meant):
            seen = figures.of_access(kernel, *worst[1:])
            seen |= {"result": _RESULTS.get(cause.name, "sum"), "largest": account.wrapped[cause]}
            if cause.name == "arith.trunci":
                seen["kind"] = "cast"
            yield Hazard("index-overflow", kernel.spot(cause), kernel.spot(op), seen)
        elif worst.beyond > 0:
            yield Hazard("out-of-bounds", kernel.spot(op), None, _describe(worst, kernel))


def _extremes(account: Account) -> dict[Op, list[_Extreme]]:
    """The lowest and the highest element of each access."""
    found: dict[Op, list[_Extreme]] = {}
    for access, boxes in account.certain():
        size = account.kernel.launch.storages[access.storage].size
        width = addresses.width_of(account.kernel.type_of(access.op.operands[0]))
        first, last = boxes.starts.argmin(), boxes.ends.argmax()
        start, end = int(boxes.starts[first]), int(boxes.ends[last])
        own = [
            _Extreme(-start, access, int(boxes.rows[first]), start),
            _Extreme(end - size, access, int(boxes.rows[last]), end - width),
        ]
        pairs = zip(found.get(access.op, own), own, strict=True)
        found[access.op] = [max(pair, key=lambda each: each.beyond) for pair in pairs]
    return found


def _wrapping_cause(op: Op, account: Account, is_outside: bool) -> Op | None:
    """The first operation whose result wrapped on the way to an access's address."""
    if not account.wrapped:
        return None
    kernel = account.kernel

    def may_pass(value: int) -> bool:
        maker = kernel.makers.get(value)
        return is_outside or maker is None or maker.name in _LINEAR

    feeding = kernel.feeding(op.operands[:1], may_pass)
    causes = (each for each in account.wrapped if each.results[0] in feeding)
    return next((each for each in causes if may_pass(each.results[0])), None)


def _describe(worst: _Extreme, kernel: Kernel) -> Figures:
    seen = figures.of_access(kernel, *worst[1:])
    itemsize = kernel.launch.tensors[str(seen["tensor"])].itemsize
    return seen | {
        "where": "before the start" if worst.place < 0 else "past the end",
        "elements": cdiv(worst.beyond, itemsize),
        "bytes": worst.beyond,
        "holds": kernel.launch.storages[worst.access.storage].size // itemsize,
    }
