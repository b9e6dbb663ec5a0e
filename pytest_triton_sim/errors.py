"""Errors that users see."""


class UserError(Exception):
    """Bad input or a broken set-up. The message names the cause and the fix; no traceback shows."""
