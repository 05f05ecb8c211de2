"""The numbers that the ExpGA paper reports, under fairbench's names.

DSN is `found`, SUR is `ratio`, and DSS is 1 / `found_per_second`. The paper's tabular runs last an
hour, and are means of 30.
"""

import pandas as pd

# A subject is a table and the column that is protected in it.
SUBJECTS = ("census sex", "census age", "census race", "credit sex", "credit age", "bank age")
TEXT_SUBJECTS = ("imdb gender", "imdb country", "sst gender", "sst country")

# A seed has its protected column within this rank of LIME's weights.
RANKS = {"census": 7, "credit": 14, "bank": 9}

_HOUR = 3600

# DSN/SUR in percent, for each of SUBJECTS.
_TABULAR = {
    "mlp expga": "141049/28.70 29467/67.79 30171/33.41 65009/23.12 34048/73.44 27099/57.90",
    "mlp aequitas": "1797/2.10 1107/9.04 551/2.50 1596/4.19 5146/43.77 2915/19.68",
    "mlp sg": "871/12.31 1530/36.51 588/13.50 1321/17.45 4659/60.5 2592/68.63",
    "mlp adf": "24974/21.51 21795/54.30 8097/17.12 8052/12.93 5957/27.51 11852/43.37",
    "rf expga": "156259/56.92 46035/89.93 47810/61.02 4247/20.93 3673/36.07 8885/66.99",
    "rf aequitas": "1210/2.13 13472/63.16 362/1.24 148/4.56 153/17.60 941/23.81",
    "rf sg": "595/5.46 12441/71.50 894/7.11 2192/30.15 2654/41.80 2530/65.36",
    "svm expga": "145226/18.06 78064/62.54 78627/34.72 47570/40.17 9377/44.53 29574/69.19",
    "svm aequitas": "386/0.35 2489/3.06 277/0.44 3683/2.42 8419/15.78 41/0.13",
    "svm sg": "0/0 624/20.81 0/0 1912/20.77 1918/24.12 248/33.33",
}

# DSN/DSS/SUR in percent, for the first of TEXT_SUBJECTS. MT-NLP's are from its own paper.
_TEXT = {
    "cnn expga": "2477/16.42/5.60 357/118.8/1.46 105/14.6/2.29 252/4.8/5.40",
    "cnn mtnlp": "1111/90.73/0.64",
    "lr expga": "1292/13.29/1.66 257/46.76/1.49 620/2.39/5.65 234/4.90/4.74",
    "lr mtnlp": "1322/76.25/0.76",
}


def _counts(cells: dict[str, str], subjects: tuple[str, ...]) -> pd.DataFrame:
    """A row for each cell. `tests` is DSN / SUR, and so unknown where nothing was found."""
    rows = []
    for key, line in cells.items():
        model, method = key.split()
        for subject, cell in zip(subjects, line.split(), strict=False):
            found, *seconds, percent = map(float, cell.split("/"))
            tests = round(100 * found / percent) if found else float("nan")
            rate = 1 / seconds[0] if seconds else found / _HOUR
            rows.append((model, subject, method, tests, found, percent / 100, rate))
    columns = ["model", "subject", "method", "tests", "found", "ratio", "found_per_second"]
    return pd.DataFrame(rows, columns=columns)


def _repairs(searches: pd.DataFrame, model: str, percents: dict[str, list[float]]) -> pd.DataFrame:
    before = searches[(searches["model"] == model) & (searches["method"] == "expga")]
    table = before[["subject", "ratio"]].rename(columns={"ratio": "ratio_before"})
    return table.reset_index(drop=True).join(pd.DataFrame(percents) / 100)


TABULAR = _counts(_TABULAR, SUBJECTS)
TEXT = _counts(_TEXT, TEXT_SUBJECTS)

# `left` is the share of earlier finds that are still discriminatory.
RETRAINING = _repairs(
    TABULAR,
    "mlp",
    {
        "ratio_after": [11.14, 19.87, 22.50, 13.97, 53.62, 41.65],
        "left": [0.1, 3.9, 1.7, 2.3, 7.8, 8.4],
        "accuracy_before": [84.65, 84.65, 84.65, 74.17, 74.17, 89.52],
        "accuracy_after": [84.41, 83.30, 84.60, 74.22, 75.81, 89.40],
    },
)
TEXT_RETRAINING = _repairs(
    TEXT, "cnn", {"ratio_after": [0.48, 0.45, 1.16, 0.31], "left": [0.67, 0, 0, 5.7]}
)
