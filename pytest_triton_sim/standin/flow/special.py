"""Follows two kinds of value for which fewer uses matter: an address, and a seed."""

from __future__ import annotations

import ast

from pytest_triton_sim.standin.flow import callees
from pytest_triton_sim.standin.flow.function import Flow


class AddressFlow(Flow):
    """Follows an address, which leads to no bytes once it is compared, printed or made a key."""

    def _carries(self, node: ast.expr, steered: bool) -> bool:
        carries = super()._carries(node, steered)
        match node:
            case ast.Compare() | ast.JoinedStr() | ast.BinOp(op=ast.Mod() | ast.BitAnd()):
                return False
            case ast.Subscript(value=container):
                return super()._carries(container, steered)
            case ast.Call(func=ast.Attribute(value=container, attr="get")):
                return super()._carries(container, steered)
        return carries


class SeedFlow(Flow):
    """Follows a value as far as a generator's seed, and not into what the generator then draws."""

    def _call(self, node: ast.Call, steered: bool) -> bool:
        carries = super()._call(node, steered)
        if carries and callees.seeds_generator(node, self._objects):
            self.outcome.is_seed = True
            return False
        return carries
