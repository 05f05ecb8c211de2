"""What Justicia's authors published. Nothing here was measured by fairbench.

The Accuracy and Scalability tables are on their slides. The rest is from the chapter on Justicia
in Ghosh's PhD thesis (github.com/bishwamittra/nus_thesis).
"""

import numpy as np
import pandas as pd

# "counting" is AIF360 there.
ACCURACY = pd.DataFrame(
    [
        ("exact", 0.26, 0.53),
        ("cond", 0.25, 0.54),
        ("FairSquare", 0.99, np.nan),
        ("VeriFair", 0.99, np.nan),
        ("counting", 0.25, 0.54),
    ],
    columns=["verifier", "DI", "SP"],
)

# Seconds. NaN is a run that had not ended at the limit.
LIMIT = 900
SCALABILITY = pd.DataFrame(
    [
        ("ricci", "dt", 0.1, 4.8, 5.3),
        ("ricci", "lr", 0.2, np.nan, 2.2),
        ("titanic", "dt", 0.1, 16.0, 1.2),
        ("titanic", "lr", 0.9, np.nan, 0.8),
        ("compas", "dt", 0.1, 36.9, 15.9),
        ("compas", "lr", 0.2, np.nan, 11.3),
        ("adult", "dt", 0.2, np.nan, 295.6),
        ("adult", "lr", 1.0, np.nan, 61.1),
    ],
    columns=["table", "model", "Justicia", "FairSquare", "VeriFair"],
)

# Read off plots, so approximate.
COMPOUND_GROUPS = pd.DataFrame(
    [
        ("race", "enum", 5, 0.93, 0.01),
        ("race, sex", "enum", 10, 0.58, 0.07),
        ("race, age", "enum", 20, 0.44, 0.12),
        ("race, sex, age", "enum", 40, 0.28, 0.20),
        ("race", "cond", 5, 0.34, np.nan),
        ("race, sex", "cond", 10, 0.14, np.nan),
        ("race, age", "cond", 20, 0.0, np.nan),
        ("race, sex, age", "cond", 40, 0.0, np.nan),
    ],
    columns=["protected", "variant", "groups", "DI", "SP"],
)
ENCODINGS = pd.DataFrame(
    [("race, sex, age", 40, 0.2, 2.4, 3.7)],
    columns=["protected", "groups", "learn", "enum", "cond"],
)
ROBUSTNESS = (
    "about 0.06 for DI and 0.02 to 0.03 for SP by counting, and under about 0.001 and 0.002 by "
    "Justicia"
)

# DI, SP and EO, each for the original model, after reweighing and after optimized preprocessing.
_ALGORITHMS = {
    ("adult", "race", "lr"): ((0.23, 0.85, 0.59), (0.09, 0.01, 0.05), (0.13, 0.03, 0.10)),
    ("adult", "sex", "lr"): ((0.03, 0.61, 0.62), (0.16, 0.04, 0.03), (0.30, 0.02, 0.06)),
    ("compas", "race", "lr"): ((0.34, 0.36, 0.47), (0.39, 0.33, 0.21), (0.38, 0.33, 0.18)),
    ("compas", "sex", "lr"): ((0.48, 0.80, 0.74), (0.23, 0.09, 0.10), (0.17, 0.19, 0.07)),
    ("adult", "race", "dt"): ((0.82, 0.60, 0.67), (0.02, 0.05, 0.04), (0.07, 0.05, 0.03)),
    ("adult", "sex", "dt"): ((0.00, 0.73, 0.95), (0.14, 0.05, 0.01), (0.47, 0.03, 0.04)),
    ("compas", "race", "dt"): ((0.61, 0.58, 0.57), (0.18, 0.17, 0.17), (0.17, 0.16, 0.16)),
    ("compas", "sex", "dt"): ((0.94, 0.78, 0.63), (0.02, 0.09, 0.18), (0.07, 0.05, 0.16)),
}
ALGORITHMS = pd.DataFrame(
    [
        (*case, *row)
        for case, metrics in _ALGORITHMS.items()
        for row in zip(("original", "RW", "OP"), *metrics, strict=True)
    ],
    columns=["table", "protected", "model", "algorithm", "DI", "SP", "EO"],
)
