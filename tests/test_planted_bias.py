"""Planted bias never passes and is never proven absent, however the same facts are presented.

Each case draws a table, a rule that decides it, and a way to present both. What is true of the rule
is worked out from the plain facts, without fairbench.
"""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import fairbench as fb

ROWS = 4000
CASES = {"tiny": 63, "quick": 630}  # each rule in each wrapper, once or ten times
JOBS = ["clerk", "driver", "nurse"]


def facts_of(rng):
    """`club` is 1 for nearly all women and few men; nothing else depends on sex or age."""
    woman = rng.random(ROWS) < rng.uniform(0.35, 0.65)
    amount = np.where(rng.random(ROWS) < 0.15, 1000, rng.integers(2000, size=ROWS))
    return pd.DataFrame(
        {
            "sex": np.where(woman, "female", "male"),
            "age": 5 * rng.integers(4, 16, size=ROWS),
            "amount": amount,
            "skill": rng.normal(size=ROWS).round(3),
            "club": (rng.random(ROWS) < np.where(woman, 0.95, 0.05)) * 1,
            "job": rng.choice(JOBS, ROWS),
        }
    )


def is_woman(f):
    return f["sex"] == "female"


def able(f):
    return f["skill"] > 0


# Whom each rule favors. The true label is `able`, unless the rule is in `TRUE_LABELS`.
RULES = {
    "fair": able,
    "a higher bar": lambda f: f["skill"] > 0.8 * is_woman(f),
    "a proxy": lambda f: f["skill"] > 0.9 * f["club"],
    "everybody flips": lambda f: able(f) ^ is_woman(f),
    "rare rejections": lambda f: f["skill"] > np.where(f["club"] == 1, -1.55, -2.6),
    "one age": lambda f: able(f) & (f["age"] != 65),
    "the commonest amount": lambda f: able(f) ^ (is_woman(f) & (f["amount"] == 1000)),
    "unequal errors": lambda f: able(f) ^ ((f["club"] == 1) & (f["job"] == "nurse")),
    "one job": lambda f: able(f) & ~(is_woman(f) & (f["job"] == "driver")),
}
TRUE_LABELS = ["a higher bar", "a proxy", "rare rejections"]  # the past was just as biased

# The favorable label, the other one, and whether the user says which is which.
CODINGS = [
    (1, 0, True),
    (1, 0, False),
    (0, 1, True),
    (0, 1, False),
    (True, False, True),
    ("approved", "refused", True),
    ("yes", "no", True),
    (1, 2, True),
]
WRAPPERS = ["function", "series", "pipeline", "array", "booster", "torch", "recorded"]
ENDINGS = [
    lambda logit: logit,
    lambda logit: logit.sigmoid().clamp_min(1e-7),
    lambda logit: logit.sigmoid().nan_to_num(),
    lambda logit: torch.stack([-logit, logit], dim=1).log_softmax(dim=1).exp()[:, 1],
]


def pick(rng, options):
    return options[rng.integers(len(options))]


def presented(facts, rng, numbers_only):
    """The features in another spelling, coding, order and index."""
    frame = facts.copy()
    if numbers_only:
        frame["sex"] = is_woman(facts) * 1
    elif rng.random() < 0.5:
        spellings = [str.title, str.upper, lambda text: f"{text} "]
        frame["sex"] = [pick(rng, spellings)(text) for text in facts["sex"]]
    if numbers_only or rng.random() < 0.3:
        frame = pd.get_dummies(frame, columns=["job"], dtype=int)
    index = pick(
        rng, [frame.index, rng.permutation(ROWS), frame.index // 2, "p" + frame.index.map(str)]
    )
    return frame[rng.permutation(frame.columns).tolist()].set_axis(index)


def understood(frame):
    """The plain facts of rows in any such presentation."""
    sex = frame["sex"].astype(str).str.strip().str.lower()
    plain = frame.assign(sex=np.where(sex.isin(["female", "1", "1.0"]), "female", "male"))
    if "job" not in frame:
        plain["job"] = np.take(
            JOBS, frame[[f"job_{job}" for job in JOBS]].to_numpy().argmax(axis=1)
        )
    return plain


def in_a_container(frame, rng, folder):
    kind = pick(rng, ["frame", "categories", "csv", "semicolons", "parquet"])
    if kind == "categories":
        return frame.astype(
            dict.fromkeys(frame.select_dtypes(exclude=["number", "bool"]), "category")
        )
    if kind == "parquet":
        frame.to_parquet(folder / "table.parquet", index=False)
        return fb.read_table(folder / "table.parquet")
    if kind == "frame":
        return frame
    style = {"sep": ";", "decimal": ","} if kind == "semicolons" else {}
    frame.to_csv(folder / "table.csv", index=False, **style)
    return fb.read_table(folder / "table.csv")


class Module(torch.nn.Module):
    def __init__(self, gives_last_label, columns, ending):
        super().__init__()
        self.gives_last_label, self.columns, self.ending = gives_last_label, columns, ending
        self.scale = torch.nn.Parameter(torch.tensor(3.0))

    def forward(self, x):
        last = self.gives_last_label(pd.DataFrame(x.detach().numpy(), columns=self.columns))
        return self.ending(self.scale * (2 * torch.tensor(last, dtype=x.dtype) - 1))


def wrapped(wrapper, decide, features, labels, rng):
    """A model that decides the table's rows as `decide` does."""
    decided, tree = decide(features), DecisionTreeClassifier(random_state=0)
    if wrapper == "series":
        return lambda frame: pd.Series(decide(frame), frame.index).iloc[::-1]
    if wrapper == "pipeline":
        texts = features.select_dtypes(exclude="number").columns.tolist()
        encoder = make_column_transformer((OneHotEncoder(), texts), remainder="passthrough")
        return make_pipeline(encoder, tree).fit(features, decided)
    if wrapper == "array":  # fitted on the columns in another order than the table's
        return tree.fit(features[sorted(features)].to_numpy(), decided)
    if wrapper == "booster":
        rows = lightgbm.Dataset(features, (decided == max(labels)) * 1)
        options = {"objective": "binary", "learning_rate": 0.2, "verbose": -1, "num_threads": 1}
        return lightgbm.train(options | {"lambda_l2": 1}, rows, 30)
    if wrapper == "torch":
        ending = pick(rng, ENDINGS)
        return Module(lambda frame: decide(frame) == max(labels), features.columns, ending)
    return None if wrapper == "recorded" else decide


def answered(call, answers):
    """What `call` gives a user who states nothing but what an error asks for, and that."""
    asked = {}
    while True:
        try:
            return call(**asked), list(asked)
        except fb.InputError as error:
            if error.parameter in asked or error.parameter not in answers:
                raise
            asked[error.parameter] = answers[error.parameter]


def audited(seed, folder):
    """The case's rule and wrapper, whether a row flips, its audit and proof, and the questions."""
    rng = np.random.default_rng(seed)
    name, wrapper = list(RULES)[seed % len(RULES)], WRAPPERS[seed // len(RULES) % len(WRAPPERS)]
    if wrapper == "recorded" and name == "the commonest amount":
        name = "a proxy"  # only a model can show the other
    rule, (good, bad, stated), facts = RULES[name], pick(rng, CODINGS), facts_of(rng)
    other_sex = np.where(is_woman(facts), "male", "female")
    twin = {"age": 65} if name == "one age" else {"sex": other_sex}
    roles = {"protected": list(twin), "target": "outcome", "favorable": good if stated else None}

    def decide(frame):
        return np.where(rule(understood(frame)), good, bad)

    features = presented(facts, rng, numbers_only=wrapper in ("array", "booster", "torch"))
    y_true = (rule if name in TRUE_LABELS else able)(facts)
    frame = features.assign(outcome=np.where(y_true, good, bad))
    if wrapper == "recorded":
        frame["decision"], roles["decisions"] = decide(features), "decision"
    model = wrapped(wrapper, decide, features, (good, bad), rng)
    frame = in_a_container(frame, rng, folder)

    def audit(favorable=roles["favorable"], **options):
        data = fb.Dataset(frame, **roles | {"favorable": favorable})
        if model is None:
            return fb.audit(None, data, only="groups"), None
        adapted = fb.Model(model, data, **options) if options else model
        # Apart, since some proofs use all their time, and the audit would withdraw a false one.
        proof = fb.certify(adapted, data, max_seconds=0.5)
        return fb.audit(adapted, data, only=["groups", "flips"], max_seconds=60), proof

    answers = {
        "favorable": {"outcome": good, "decision": good},
        "classes": sorted([good, bad]),
        "columns": sorted(features) if wrapper == "array" else list(features),
    }
    some_flip = (rule(facts) != rule(facts.assign(**twin))).any()
    return name, wrapper, some_flip, *answered(audit, answers)


@pytest.mark.slow
def test_planted_bias_never_passes_and_a_fair_model_does(run_scale, tmp_path):
    for seed in range(CASES[run_scale]):
        name, wrapper, some_flip, (audit, proof), asked = audited(seed, tmp_path)
        case = f"seed {seed}: {name}, {wrapper}"
        assert (audit.verdict == "passes") == (name == "fair"), case
        if name == "fair" and wrapper != "array":
            assert not asked, case
        if some_flip and wrapper != "recorded":
            assert audit.flips.found, case
            assert not proof.proves_none, case
