"""Turns the recorded runs of one kernel into its row of the report.

`choose.py` decides which launch shows a case, `autotune.py` under which autotune config, and
`to_case.py` words the result. `row.py` calls them in that order.
"""
