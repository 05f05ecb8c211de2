"""The numbers that Xie and Wu (2020) publish. None of them is a measurement of ours.

Ratios and rates are derived from these counts. The paper's own differ in four cells: it prints
5% and 4% for Aequitas' 5.7% and 4.6%, and 0.82% and 0.74% for SG's 8.2% and 7.4%.
"""

import pandas as pd

_PAIRS = {
    "table": ["census", "census", "bank", "bank", "credit", "credit"],
    "model": ["mlp", "lr"] * 3,
}

TABLES = pd.DataFrame(
    [("census", 15_360, 13, 1.74e18), ("bank", 45_211, 16, 3.30e24), ("credit", 1000, 21, 6.32e17)],
    columns=["table", "rows", "attributes", "domain size"],
)
MODELS = pd.DataFrame(_PAIRS).assign(accuracy=[0.8628, 0.8087, 0.9341, 0.8987, 1.0, 0.70])
AEQUITAS = pd.DataFrame(_PAIRS).assign(
    tests=[3609, 65_539, 4579, 36_259, 3864, 11_738],
    found=[608, 3760, 1893, 937, 667, 545],
    seconds=[66.3, 366, 380, 692, 158, 117],
)
SG = pd.DataFrame(_PAIRS).assign(
    tests=1000, found=[200, 82, 702.33, 92.33, 703, 74], seconds=[613, 1070, 743, 1114, 757.6, 1035]
)
DQN = pd.DataFrame(_PAIRS).assign(
    tests=[86_176, 85_029, 84_241, 80_205, 79_597, 84_858],
    found=[39_171, 37_689, 48_946, 12_659, 23_978, 30_801],
    seconds=[883, 753, 1029, 834, 871, 761],
)
# Table V's multiples as printed. The second and the last ratio divide by those 5% and 4%.
MULTIPLES = pd.DataFrame(
    _PAIRS
    | {"ratio, times": [2.27, 8.87, 0.82, 1.70, 0.43, 9.07]}
    | {"found per second, times": [4.83, 4.87, 9.55, 11.23, 6.52, 8.70]}
)
STARTS = pd.DataFrame(
    {"steps": [100_000, 150_000], "mean": [0.2101, 0.2743], "variance": [0.004, 0.005]}
)
