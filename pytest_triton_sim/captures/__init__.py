"""Reads what msprof wrote, on the simulator or on a device. It needs neither Triton nor CANN.

- `layout` finds the simulator's launches in a folder, and `log` reads the tool's output.
- `csv_table` reads every table, with `csv_text`, `headers` and `cell_types`.
- `profile` turns one simulated launch into a Profile, from its `tables` and its `trace`.
  `losses` finds the events that the tool dropped.
- `device` does the same for the tables of a real NPU.
- `report` diagnoses a whole capture.
"""
