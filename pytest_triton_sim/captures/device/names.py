"""Restores a kernel's name that `msprof op` took for a mangled C++ name, and cut."""

from __future__ import annotations

import re
from collections.abc import Iterable


def restore(tabulated: str, launched: Iterable[str]) -> str:
    """The one name among those `launched` that a table spells so, or else the table's."""
    fitting = {name for name in launched if _as_tabulated(name) == tabulated}
    return fitting.pop() if len(fitting) == 1 else tabulated


def _as_tabulated(name: str) -> str:
    """A number after the first `_Z` says how many characters are kept: `k_Z2d_fwd` becomes `d_`."""
    found = re.fullmatch(r"([0-9]{1,9})(.*)", name.partition("_Z")[2])
    if found and 0 < int(found[1]) <= len(found[2]):
        return found[2][: int(found[1])]
    return name
