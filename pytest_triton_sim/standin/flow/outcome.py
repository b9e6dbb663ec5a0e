"""How a value gets into a function, and what becomes of it there."""

from __future__ import annotations

import ast
import types
from collections.abc import Collection
from dataclasses import dataclass


@dataclass(frozen=True)
class Start:
    """How the value gets into a function."""

    #: The nodes being evaluated, which may raise because of it.
    running: Collection[ast.AST] = ()
    #: Whether they give it as their result too.
    gives_value: bool = False
    #: The function that has returned it, which was followed already.
    returned_by: types.CodeType | None = None
    #: Whether the running call is known to do nothing with it but return it.
    is_only_returned: bool = False
    #: Whether all parameters carry it.
    in_parameters: bool = False
    #: Whether the whole function is steered.
    is_steered: bool = False


@dataclass
class Outcome:
    """What becomes of the value in a function."""

    #: The first line at which the value may leave the function, other than as its result.
    escape: int | None = None
    #: Whether the function may return it.
    is_returned: bool = False
    #: Whether it decides on an exit, or on an error that is no failed assertion.
    may_stop: bool = False
    #: Whether it decides on a call that may launch.
    may_decide_launch: bool = False
    #: Whether it becomes a random generator's seed. Only a `SeedFlow` looks for that.
    is_seed: bool = False
