"""Writes a test for a kernel that has none, from its source alone. Nothing is imported or run."""
