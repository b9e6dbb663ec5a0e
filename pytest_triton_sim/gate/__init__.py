"""Decides whether a run passes: `obligations` for each kernel, then the `verdict`. Pure."""
