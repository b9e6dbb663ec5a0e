"""What each release of triton-ascend asks of the compiler, as read from its `compiler.py`.

The pinned front end is 3.2.0's. Later releases are imitated by their flags.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

#: With this flag, one block per core loops over the grid.
BLOCKS_IN_A_LOOP = "--enable-auto-blockify-loop"

#: Launch options that are handed to the compiler on the 910B and 910_93, and their flags.
_FLAGS_OF_3_2_0 = {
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
_FLAGS_OF_3_2_1 = _FLAGS_OF_3_2_0 | {
    "sync_solver": "enable-hivm-graph-sync-solver enable-hivm-cross-core-gss",
    "enable_ubuf_saving": "enable-ubuf-saving",
    "enable_preload": "enable-preload",
    "disable_size_align_for_cast": "disable-size-align-for-cast",
}
_FLAGS_OF_3_2_2 = _FLAGS_OF_3_2_1 | {
    "storage_align": "enable-hivm-auto-storage-align",
    "ops_reorder": "enable-ops-reorder",
    "code_motion": "enable-code-motion",
}
#: Atomics, inline assembly, volatile loads and cache modifiers, in Triton's IR.
_UNSAFE_IN_A_LOOP = re.compile(
    r"tt\.(atomic_|elementwise_inline_asm|(load|store) .*(isVolatile = true|cacheModifier =))"
)


@dataclass(frozen=True)
class Release:
    """What one release of triton-ascend does by default."""

    name: str
    #: The compiler's flags for each launch option, with spaces between several.
    flags: Mapping[str, str]
    #: It loops over the grid, unless an operation or a lock between blocks makes that unsafe.
    loops_over_grid: bool = False
    #: `num_stages=1` turns multi-buffering off.
    reads_num_stages: bool = False
    #: It keeps a scalar division on the scalar unit.
    divides_scalars: bool = False
    #: It turns `//` and `%` by constants in addresses and masks into tiled accesses, and moves a
    #: transposed tile as it lies in memory. 3.2.0 does so only with `enable_linearize`.
    linearizes: bool = False
    #: It turns a `tl.where` on a range of lanes into a copy of that range, and makes no mask.
    slices_selects: bool = False
    #: After an overflow, its compiler tries again without code motion, and then without
    #: multi-buffering. ascendnpu-ir does so from 1.2.0 on. 3.2.0 runs with 1.0.0, 3.2.1 with 1.1.0.
    retries_overflow: bool = False

    def is_from(self, name: str) -> bool:
        """Whether it is that release, or a later one."""
        order = list(RELEASES)
        return order.index(self.name) >= order.index(name)


_3_2_1 = Release(
    "3.2.1", _FLAGS_OF_3_2_1, divides_scalars=True, linearizes=True, slices_selects=True
)
_3_2_2 = replace(
    _3_2_1,
    name="3.2.2",
    flags=_FLAGS_OF_3_2_2,
    loops_over_grid=True,
    reads_num_stages=True,
    retries_overflow=True,
)
RELEASES = {each.name: each for each in (Release("3.2.0", _FLAGS_OF_3_2_0), _3_2_1, _3_2_2)}
NEWEST = "3.2.2"


def name_of(version: str) -> str:
    """The release of an installed version. One that is not listed counts as the newest."""
    return next((name for name in RELEASES if version.startswith(name)), NEWEST)


def named(version: str) -> Release:
    return RELEASES[name_of(version)]


def loops_over_grid(release: Release, environment: Mapping[str, str]) -> bool:
    """Whether the loop over the grid is asked for. A kernel may still rule it out."""
    setting = environment.get("TRITON_ALL_BLOCKS_PARALLEL")
    return release.loops_over_grid if setting is None else setting.lower() in ("true", "1")


def flags(
    release: Release, options: Mapping[str, Any], environment: Mapping[str, str], ttir: str
) -> tuple[str, ...]:
    """The compiler's flags for a kernel, given as Triton's IR, and its launch options."""
    given = {"multibuffer": True, "enable_auto_bind_sub_block": True, **options}
    if release.reads_num_stages and given.get("num_stages") == 1:
        given["multibuffer"] = False
    chosen = [
        f"--{flag}={given[option]}"
        for option, names in release.flags.items()
        for flag in names.split()
        if given.get(option) is not None
    ]
    unsafe = given.get("has_auto_blockify_blacklist_op")
    if unsafe is None:
        unsafe = bool(_UNSAFE_IN_A_LOOP.search(ttir))
    loops = loops_over_grid(release, environment) and not (release.loops_over_grid and unsafe)
    return (*chosen, BLOCKS_IN_A_LOOP) if loops else tuple(chosen)
