"""A workbench for the fairness of classifiers."""
