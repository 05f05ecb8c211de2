"""Group fairness: `verify`, its populations and its methods.

`verify` counts the table's rows (counting.py). For another population, fitted to the table
(fitted.py) or stated (stated.py), it then hands `Task`s (task.py) to a verifier from the table in
methods.py, and gathers the answers (findings.py). conclusions.py draws the metrics, and
evidence.py the verdict, with what subgroups.py finds.
"""
