"""Profiles every Triton kernel for Ascend NPUs as a pytest item.

A launch becomes a finding in this order: `plugin`, `discovery`, `recording`, `runner`, `backends`,
`diagnosis`, `gate`, `reports`. They pass each other the data in `model` and `launch`.
"""

__version__ = "0.2.0"
