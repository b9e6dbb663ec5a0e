"""Reads the name of the torch operator that a call registers."""

from __future__ import annotations

import ast
import re

#: The functions of `torch.library`, and the methods of its `Library`, that take the name first.
_REGISTERING = ("custom_op", "triton_op", "define", "impl")
#: A file that registers an operator has one of these words.
WORDS = (b"custom_op", b"triton_op", b"ibrary")
_NAME = re.compile(r"(?:\w*::)?(\w+)(?:\.\w+)?(?:\(.*)?", re.DOTALL)


def registered_name(call: ast.Call) -> str | None:
    """The `twice` of `custom_op("mine::twice")`, or of a wrapper that takes it as `op_name`."""
    given = [each.value for each in call.keywords if each.arg == "op_name"]
    function = getattr(call.func, "attr", None) or getattr(call.func, "id", "")
    if function in _REGISTERING or function.endswith("custom_op"):
        given += call.args[:1]
    for each in given:
        last = each.values[-1] if isinstance(each, ast.JoinedStr) and each.values else each
        text = last.value if isinstance(last, ast.Constant) else None
        if isinstance(text, str) and (found := _NAME.fullmatch(text)):
            return found[1]
    return None
