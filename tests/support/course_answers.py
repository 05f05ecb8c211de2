"""Mistakes that students make, as edits to the solutions, with what each one's hint must say."""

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


_TABLE = {
    (1, "rates"): [
        ("flagged[~rearrested]", "(~rearrested)[flagged]", "who were NOT rearrested"),
        ("return {", "{", "`return` missing"),
    ],
    (1, "translate"): [('1 - row["true_pos', 'row["false_pos', "those are the positives")],
    (1, "calibration"): [(".mean()", ".sum()", "not a count"), (".unstack()", "", "`unstack`")],
    (1, "implied_fpr"): [(" / (1 - base_rate)", "", "as a share of everybody")],
    (1, "lowest_cut"): [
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
    (4, "reward"): [("else -0.5", "else 1.0", "Why would it move on")],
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
