"""Reads what `msprof op simulator` wrote. Needs neither Triton nor CANN.

`layout` finds the launches in a folder, `log` reads the tool's output, and `profile` turns one
launch into a Profile, from its `tables` and `trace`. `report` diagnoses a whole capture. Only
`layout` and `log` are free of pandas.
"""
