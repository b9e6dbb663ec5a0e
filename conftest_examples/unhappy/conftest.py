"""Kernels that are not measured, each for a different reason, and one that is measured."""
