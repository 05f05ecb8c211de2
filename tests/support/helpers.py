"""Small tables and models whose right answers can be had by brute force."""

import itertools

import numpy as np
import pandas as pd

import fairbench as fb

JOBS = ["clerk", "cook", "nurse"]


def loans(rows=400, seed=0):
    """A table whose space has 12 * 10 * 3 = 360 inputs, once sex is set aside."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "income": np.resize(np.arange(12), rows),
            "sex": rng.choice(["F", "M"], rows),
            "years": rng.permutation(np.resize(np.arange(10), rows)),
            "job": rng.choice(JOBS, rows),
        }
    )
    return frame.assign(approved=biased(frame))


def loan_data(**roles):
    return fb.Dataset(loans(), target="approved", favorable="yes", protected="sex", **roles)


def merit(frame):
    bonus = 2 * (frame["sex"] == "M") + (frame["job"] == "nurse")
    return (frame["income"] + frame["years"] / 2 + bonus - 9.25).to_numpy(dtype=float)


def biased(frame):
    """Labels only; men get two points."""
    return np.where(merit(frame) > 0, "yes", "no")


def biased_scores(frame):
    """The same decisions, as scores for no and yes."""
    yes = 1 / (1 + np.exp(-merit(frame)))
    return np.column_stack([1 - yes, yes])


def blind(frame):
    return np.where(frame["income"] > 5, "yes", "no")


class Counting:
    """Wraps a function, and keeps every frame that it is given."""

    def __init__(self, function):
        self.function, self.frames = function, []

    def __call__(self, frame):
        self.frames.append(frame.copy())
        return self.function(frame)

    @property
    def rows(self):
        return sum(map(len, self.frames))

    @property
    def seen(self):
        return pd.concat(self.frames, ignore_index=True)


def unprotected(frame, protected=("sex",)):
    """Each row without its protected values, as a tuple."""
    rest = frame.drop(columns=list(protected)).astype(object)
    return list(rest.where(rest.notna(), None).itertuples(index=False, name=None))


def true_set(model, valid=None):
    """The discriminatory inputs of the loans space, by enumeration."""
    cells = itertools.product(range(12), ["F", "M"], range(10), JOBS)
    frame = pd.DataFrame(cells, columns=["income", "sex", "years", "job"])
    frame = frame if valid is None else frame[valid(frame)]
    labels = frame.assign(label=model(frame)).groupby(["income", "years", "job"])["label"].nunique()
    return set(labels.index[labels > 1])
