"""Integer arithmetic that Python lacks."""


def cdiv(length: int, size: int) -> int:
    """Divides, and rounds up."""
    return -(-length // size)
