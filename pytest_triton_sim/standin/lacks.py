"""Notes what a driver asks of the stand-in in vain.

Operators catch such errors and assume a value, such as a core count, which then sizes the launch.
"""

from __future__ import annotations

import types
from typing import Any, NoReturn

from pytest_triton_sim.sandbox.ownership import is_installed
from pytest_triton_sim.standin import callers

#: The dotted names that the project's own code has asked for, in order.
asked: list[str] = []


def note(name: str) -> None:
    """Notes a name, unless an installed library asked: those probe for much that they never use."""
    asker = callers.first(lambda module: callers.is_plugin(module) or callers.is_python(module))
    if asker and not is_installed(asker.f_code.co_filename) and name not in asked:
        asked.append(name)


def refuse(owner: str, name: str) -> NoReturn:
    """What a stand-in's `__getattr__` does."""
    if not name.startswith("__"):
        note(f"{owner}.{name}")
    raise AttributeError(f"the CPU stand-in lacks {owner}.{name}")


class Namespace(types.SimpleNamespace):
    """An object that notes the members that it lacks."""

    def __init__(self, title: str, /, **members: Any) -> None:
        super().__init__(_title=title, **members)

    def __getattr__(self, name: str) -> Any:
        refuse(vars(self).get("_title", ""), name)
