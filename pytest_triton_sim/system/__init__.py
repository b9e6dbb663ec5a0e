"""Helpers for child processes, files, JSON and intervals. Nothing here knows about kernels."""
