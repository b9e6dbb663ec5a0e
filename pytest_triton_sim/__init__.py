"""Profiles every Triton kernel for Ascend NPUs as a pytest item."""

__version__ = "0.1.0"
