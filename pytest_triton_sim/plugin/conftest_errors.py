"""Words the exceptions of the user's conftests, for reports that others will read."""

from __future__ import annotations

import traceback


def describe_error(error: BaseException) -> str:
    """The class and message of an exception, or for a failed assertion its line of source.

    pytest puts an assertion's values into its message, and they may be secrets of the environment.
    """
    if isinstance(error, AssertionError):
        return f"AssertionError: {traceback.extract_tb(error.__traceback__)[-1].line}"
    return f"{type(error).__name__}: {error}"
