"""Makes the pinned front end's `tl.dot` take the precisions that a later release takes."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Iterator
from typing import Any

from pytest_triton_sim.compiler.releases import Release


@contextlib.contextmanager
def as_in(release: Release) -> Iterator[None]:
    import triton.language as tl

    dot = tl.dot

    @functools.wraps(dot)
    def later_dot(*args: Any, **kwargs: Any) -> Any:
        given = inspect.signature(dot).bind(*args, **kwargs).arguments
        precision, allows = (_plain(given.get(name)) for name in ("input_precision", "allow_tf32"))
        if allows and precision is None and release.is_from("3.2.2"):
            precision, given["allow_tf32"] = "hf32", None
        if precision in ("tf32", "hf32"):
            given["input_precision"] = "hf32" if given["input"].dtype.is_fp32() else "ieee"
        return dot(**given)

    tl.dot = later_dot if release.is_from("3.2.1") else dot
    try:
        yield
    finally:
        tl.dot = dot


def _plain(value: Any) -> Any:
    return getattr(value, "value", value)
