"""Reads MLIR's generic form: operations, types, affine maps and locations."""
