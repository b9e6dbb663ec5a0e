"""Decides whether a run passes: obligations, baselines, compare and merge. Pure."""
