"""Repairs of a model, and the check of both kinds of fairness that follows each.

`repair.py` is the entry point. Each repair is a `RepairMethod` (draft.py) in a file of its own,
with a line in `METHODS` (methods.py). What differs between tables and texts is in table_task.py
and text_task.py.
"""
