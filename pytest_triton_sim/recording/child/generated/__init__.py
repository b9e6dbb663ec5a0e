"""Runs a generated operator as a driver: a `ModelNew`, with inputs from its own or a task file.

`running.py` makes the steps, on the models and inputs of `task.py`. To verify, `resizing.py`
shrinks the inputs, and `against_model.py` holds the results to the `Model`'s, by `standard.py`
and `ties.py`.
"""
