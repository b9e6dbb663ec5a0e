"""Helpers for child processes, files and JSON. Nothing here knows about kernels."""
