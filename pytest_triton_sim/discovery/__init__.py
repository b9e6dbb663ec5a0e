"""Kernels, local imports and candidate drivers, from source text. Nothing is imported or run."""
