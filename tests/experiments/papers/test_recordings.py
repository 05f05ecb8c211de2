"""Today's code gives a sample of the recorded cells again. If it does not, record them anew.

The sample keeps to bundled rows, and leaves out networks, whose weights depend on the processor.
"""

import pandas as pd
import pytest

from fairbench.experiments.papers import Setup, expga, justicia

pytestmark = pytest.mark.slow
CENSUS = {"models": "rf", "subjects": "census age", "repeats": 1}
COMPAS = {"tables": "compas", "folds": 1}
SAMPLE = [
    (expga.tabular, CENSUS | {"methods": ["expga", "aequitas"]}, ["tests", "found", "regions"]),
    (expga.models, CENSUS, ["accuracy", "of_rows", "of_space"]),
    (justicia.accuracy, {"repeats": 1}, ["DI", "SP"]),
    (justicia.populations, COMPAS | {"models": "dt"}, ["DI"]),
    (justicia.compound_groups, {"groupings": [["race", "sex"]], "folds": 1}, ["DI", "SP"]),
    (justicia.algorithms, COMPAS | {"models": "dt", "protected": "race"}, ["DI", "SP", "EO"]),
]


@pytest.mark.parametrize(("experiment", "part", "columns"), SAMPLE, ids=[s[0].name for s in SAMPLE])
def test_the_default_run_repeats_recorded_cells(experiment, part, columns):
    exhibit = experiment(Setup(), **part)
    assert "not comparable" not in repr(exhibit)
    runs = exhibit.runs
    keys = [*experiment.presentation.measure.by, "seed" if "seed" in runs else "fold"]
    sources = runs.set_index(["source", *keys])[columns]
    ours, recorded = sources.loc["this run"], sources.loc["recorded"]
    pd.testing.assert_frame_equal(ours, recorded.loc[ours.index], rtol=1e-4, atol=1e-6)


def test_the_bundled_credit_table_is_not_the_recorded_one_despite_its_size():
    exhibit = expga.models(Setup(), **CENSUS | {"subjects": "credit age"})
    assert "600 rows of credit-encoded (here 600 of 1,000)" in " ".join(repr(exhibit).split())
