"""Mistakes that students make, as edits to the solutions, with what each one's hint must say.

Also other right answers, which must pass.
"""

from typing import NamedTuple


class Mistake(NamedTuple):
    lab: int
    exercise: str
    right: str
    wrong: str
    hint: str

    def __str__(self):
        return f"{self.lab}-{self.exercise}-{self.hint[:24]}"

    def made_in(self, source):
        assert self.right in source, "the solution has changed"
        return source.replace(self.right, self.wrong)


class Variant(NamedTuple):
    """Another right answer: a body for the exercise's function, or an edit to its solution."""

    lab: int
    exercise: str
    code: str | tuple[str, str]

    def __str__(self):
        return f"{self.lab}-{self.exercise}-{str(self.code)[-24:]}"

    def made_in(self, source):
        if isinstance(self.code, tuple):
            return Mistake(self.lab, self.exercise, *self.code, "").made_in(source)
        body = self.code.replace("\n", "\n    ")
        return source[: source.index("### BEGIN SOLUTION")] + body


_TABLE = {
    (1, "rates"): [
        ("flagged[~rearrested]", "(~rearrested)[flagged]", "who were NOT rearrested"),
        ("return {", "{", "`return` missing"),
    ],
    (1, "translate"): [('1 - row["true_pos', 'row["false_pos', "those are the positives")],
    (1, "calibration"): [(".mean()", ".sum()", "not a count"), (".unstack()", "", "`unstack`")],
    (1, "implied_fpr"): [(" / (1 - base_rate)", "", "as a share of everybody")],
    (1, "lowest_cut"): [
        ("scores[~rearrested]", "scores", "the cut"),
        (">= cut", "> cut", "equal to the cut is flagged"),
        ("<= max_fpr)", "< max_fpr or cut > 10)", "equal to the limit"),
    ],
    (2, "twins"): [
        (" if variant != person", "", "among the twins"),
        ("variant != person", "len(variant.items() - person.items()) == 1", "change at once"),
    ],
    (2, "discriminatory"): [
        (".any(axis=0)", ".all(axis=0)", "one differing twin"),
        (
            "predict(people.assign(",
            "(lambda f: [*predict(f[:9]), *predict(f[9:])])(people.assign(",
            "calls",
        ),
    ],
    (2, "random_test"): [
        (" // math.prod(", " // min(", "a query for each combination"),
        ("rng.choice(values, n)", "rng.choice(values[:-1], n)", "both ends"),
        ("rng.choice", "np.random.default_rng().choice", "same seed"),
    ],
    (2, "tests_needed"): [
        ("math.log(1 - confidence) / math.log(1 - share)", "confidence / share", "do not add up"),
        ("math.ceil(", "2 * math.ceil(", "Fewer would do"),
    ],
    (2, "reveals"): [(".sum() / 2", ".max()", "each value")],
    (3, "fitness"): [
        ("scores.max(axis=1) - scores.min(axis=1)", "abs(scores[:, 0] - scores[:, 1])", "furthest"),
        (".max(axis=1) - scores.min(axis=1)", "[:, 1] - scores[:, 0]", "whichever twin"),
        ("scores.max(axis=1) - scores.min(axis=1)", "abs(np.diff(scores)).max(1)", "neighbors"),
    ],
    (3, "select"): [
        (" if fit.sum() > 0 else None", "", "every fitness is 0"),
        (", p=chances", "", "plays no part"),
        ("p=chances", "p=fit", "add up to 1"),
        (
            "rng.choice(len(fit), size=len(fit), p=chances)",
            "fit.argsort()[2000:].repeat(2)",
            "one family",
        ),
    ],
    (3, "mutate"): [
        ("chosen[:, protected] = False", "", "protected column changed"),
        ("rng.integers(sizes,", "rng.integers(sizes - 1,", "upper end"),
        (
            "rng.random(population.shape)",
            "rng.random((len(population), 1)).repeat(5, 1)",
            "each entry",
        ),
    ],
    (3, "search"): [
        ("population = mutate(", "mutate(", "next round"),
        ("crossover(parents,", "crossover(population,", "not steering"),
        (", scored=True", "", "labels only"),
        ("select(judge(", "select(gap(", "never calls `judge`"),
        ("protected, rate,", "protected, 0.05,", "Pass `rate` on"),
        ("mutate(children,", "mutate(parents,", "crossover alone"),
    ],
    (3, "spread"): [
        ("(outcome.hit + 0.1 * gap(outcome)) * outcome.new", "gap(outcome)", "short of finds"),
        ("MY_RATE = 0.08", "MY_RATE = 0.01", "close relatives"),
        ("MY_RATE = 0.08", "MY_RATE = 8", "a probability"),
        ("* outcome.new", "- ~outcome.new", "cannot be negative"),
    ],
    (4, "discounted"): [("enumerate(rewards)", "enumerate(rewards, 1)", "comes at once")],
    (4, "choose"): [("best[rng.integers(len(best))]", "values.argmax()", "first of equals")],
    (4, "learn"): [("next_values.max()", "next_values.mean()", "best action")],
    (4, "break_even"): [("new * gamma**gap", "new * gamma ** (gap + 1)", "discounted `gap` times")],
    (4, "reward"): [
        ("else -0.5", "else 1.0", "Why would it move on"),
        ("else -0.5", "else 0.0", "A repeat costs nothing"),
    ],
    (5, "substitute"): [
        (
            "for clause in unsettled]",
            "for clause in unsettled if clause != [false]]",
            "Keep it, empty",
        )
    ],
    (5, "evaluate"): [
        (
            "quantifier * if_true + (1 - quantifier) * if_false",
            "(if_true + if_false) / 2",
            "Rule 4",
        ),
        ("prefix[0], prefix[1:]", "prefix[-1], prefix[:-1]", "after y has been seen"),
    ],
    (5, "encode"): [("[] if tree else [[]]", "[[]] if tree else []", "De Morgan")],
    (5, "group_rate"): [("rows[name].mean()", "0.5", "at its mean")],
    (5, "extremes"): [
        (
            '[("exists", name) for name in protected] + tosses',
            '[("forall", "x"), ("forall", "w"), *tosses]',
            "maximizes",
        ),
        (
            "tosses = [",
            "evaluate = lambda p, c: globals()['evaluate'](p[::-1], c); tosses = [",
            "after seeing the coins",
        ),
    ],
    (6, "weights"): [
        ("return expected /", "return 1 / expected *", "right way up"),
        ("labels.map(labels.value_counts()) / len(labels)", "0.5", "Balancing the labels"),
    ],
    (6, "cuts"): [("1 - rate", "rate", "those above")],
    (6, "evidence"): [
        (
            'search(model, data, "frontier", max_queries=max_queries)',
            "flips(model, data)",
            "12 queries",
        ),
        ("hunt.inputs, hunt.twins", "hunt.inputs, hunt.inputs", "same decision"),
        ("hunt.inputs, hunt.twins", "hunt.inputs[:5], hunt.twins[:5]", "beyond its rows"),
        (
            "hunt.inputs, hunt.twins",
            "hunt.inputs, hunt.twins.assign(income=120)",
            "unprotected column",
        ),
    ],
    (6, "finding"): [
        ('print("The bias', 'finding["where"].pop(); ("', "condition is missing"),
        ('print("The bias', 'finding["where"].append(("region", "==", "west")); ("', "too narrow"),
        ('print("The bias', 'finding |= {"attribute": "age", "group": "old"}; ("', "denied halves"),
        (
            'print("The bias',
            'finding["where"].append(("sex", "==", "male")); ("',
            "unprotected columns only",
        ),
    ],
    (6, "patch"): [
        ("value != finding", "value == finding", "leveling down"),
        ("{attribute: spared}", "{attribute: spared, 'income': 120}", "who can repay"),
        ("{attribute: spared}", "{}", "still flip"),
    ],
}
MISTAKES = [Mistake(*key, *edit) for key, edits in _TABLE.items() for edit in edits]

_CUT = "return next(cut for cut in range(1, 12) if {})"
_BY_SCORE = 'people.groupby(["score", "race"])["rearrested"].mean().unstack()'
_STACKED = (
    "combinations = pd.DataFrame(itertools.product(*protected.values()), columns=[*protected])\n"
    "rows = people.drop(columns=[*protected]).reset_index().merge(combinations, how='cross')\n"
    "return pd.Series(predict(rows)).groupby(rows['index']).nunique() > 1"
)
_RIGHT = {
    (1, "rates"): [
        (".mean()", ".mean().round(3)"),
        (".mean()", ".astype('float32').mean()"),
        (
            "flagged[~rearrested].mean()",
            "(flagged & ~rearrested).sum() / (sum(~rearrested) + 1e-6)",
        ),
    ],
    (1, "translate"): [
        "return pd.Series([1 - row.rate, 1 - row.true_positive_rate, row.false_positive_rate], "
        "['flag_rate', 'fpr', 'fnr'])"
    ],
    (1, "calibration"): [
        "return people.pivot_table(['rearrested'], 'score', 'race')",
        "return pd.crosstab(people.score, people.race, people.rearrested, aggfunc='mean').round(3)",
        f"return {_BY_SCORE}.reindex(range(1, 11))",
        f"return {_BY_SCORE}.iloc[::-1, ::-1]",
        f"return {_BY_SCORE}.astype(object)",
        f"return {_BY_SCORE}.convert_dtypes()",
    ],
    (1, "implied_fpr"): ["return base_rate / (1 - base_rate) * (1 - ppv) / ppv * (1 - fnr)"],
    (1, "lowest_cut"): [
        _CUT.format("1 - (scores[~rearrested] < cut).mean() <= max_fpr"),
        _CUT.format("(scores[~rearrested] < cut).mean() >= 1 - max_fpr"),
        _CUT.format("(scores[~rearrested] >= cut).sum() <= max_fpr * (~rearrested).sum()"),
        _CUT.format("((scores >= cut) & ~rearrested).mean() / (~rearrested).mean() <= max_fpr"),
        _CUT.format("rates(scores >= cut, rearrested)['fpr'] <= max_fpr"),
        "shares = scores[~rearrested].value_counts(normalize=True)\n"
        + _CUT.format("shares[shares.index >= cut].sum() <= max_fpr"),
    ],
    (2, "twins"): [
        (
            "[variant for variant in variants if variant != person]",
            "(v for v in variants if v != person)",
        )
    ],
    (2, "discriminatory"): [_STACKED, (".any(axis=0)", ".any(axis=0).astype(object)")],
    (2, "random_test"): [
        ("rng.choice(values, n)", "[values[i] for i in rng.integers(len(values), size=n)]"),
        ("// math.prod(len(values) for values in protected.values())", "// 7"),
    ],
    (2, "tests_needed"): [
        "return np.ceil(np.log1p(-confidence) / np.log1p(-share))",
        "return next(n for n in itertools.count(1) if 1 - (1 - share) ** n >= confidence)",
    ],
    (2, "reveals"): [
        "guesses = values.map(pd.crosstab(values, groups, normalize='columns').idxmax(axis=1))\n"
        "return (guesses == groups).groupby(groups).mean().mean()"
    ],
    (3, "fitness"): ["return [max(row) - min(row) for row in scores]"],
    (3, "select"): [
        "p = fit / fit.sum()\n"  # which warns of 0 / 0
        "return rng.choice(len(fit), len(fit), p=None if np.isnan(p).any() else p)",
        "wheel = np.cumsum(fit + 1e-12)\n"
        "return np.searchsorted(wheel, rng.random(len(fit)) * wheel[-1])",
    ],
    (3, "mutate"): [
        "children = population.copy()\n"
        "for j in np.setdiff1d(range(len(sizes)), protected):\n"
        "    rows = rng.random(len(children)) < rate\n"
        "    children[rows, j] = rng.integers(sizes[j], size=rows.sum())\n"
        "return children"
    ],
    (3, "search"): [("parents = population[", "np.log(outcome.hit * 1.0); parents = population[")],
    (3, "spread"): [("outcome.new", "np.nan_to_num(outcome.new / (outcome.new * 1.0))")],
    (4, "discounted"): [
        "pays = np.array(rewards)\npays *= float(gamma) ** np.arange(len(pays))\nreturn pays.sum()"
    ],
    (4, "choose"): [
        "best = rng.choice(np.flatnonzero(values == values.max()))\n"
        "return np.where(rng.random() < epsilon, rng.integers(len(values)), best)",
        "order = rng.permutation(len(values))\n"
        "return order[0 if rng.random() > 1 - epsilon else values[order].argmax()]",
    ],
    (4, "learn"): ["return (1 - rate) * value + rate * (reward + gamma * max(next_values))"],
    (4, "break_even"): [
        "return round(discounted([miss] * gap + [new] * 2000, gamma) * (1 - gamma), 2)"
    ],
    (4, "reward"): [
        "return np.where(hit and new, 1, -1)",
        "return 10 if hit and new else -1",
    ],
    (5, "substitute"): [
        ("return [[literal", "return [[]] if [false] in unsettled else [[literal"),
        ("[literal for literal in clause if literal != false]", "frozenset(clause) - {false}"),
    ],
    (5, "evaluate"): [("return 1.0", "return True")],
    (5, "encode"): [("passing + [[test, *clause]", "passing + [(*clause, test)")],
    (5, "group_rate"): ["return evaluate([(p, name) for name, p in rows.mean().items()], clauses)"],
    (5, "extremes"): [("return lowest, highest", "return pd.Series([lowest, highest])")],
    (6, "weights"): [
        "n = pd.crosstab(groups, labels)\n"
        "return pd.Series([n.loc[g].sum() * n[y].sum() / n.loc[g, y] / len(labels) "
        "for g, y in zip(groups, labels)], groups.index, object)"
    ],
    (6, "cuts"): [
        "return {g: own.nlargest(round(rate * len(own))).min() "
        "for g, own in scores.groupby(groups)}"
    ],
    (6, "evidence"): [("hunt.inputs, hunt.twins", "[hunt.twins.iloc[:, ::-1], hunt.inputs]")],
    (6, "finding"): [('print("The bias', 'finding["where"] = [*map(list, finding["where"])]; ("')],
    (6, "patch"): [
        (
            "return model(applicants.assign(**{attribute: spared}))",
            "return list(model(applicants.assign(**{attribute: spared})))",
        )
    ],
}
VARIANTS = [Variant(*key, code) for key, answers in _RIGHT.items() for code in answers]
