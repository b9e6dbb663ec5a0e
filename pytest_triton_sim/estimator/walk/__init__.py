"""Runs the scalar and control side of the IR for one block, and traces what it issues."""
