"""`audit`: its parts against the single calls, and how it ends."""

import itertools
import json
import threading
import time

import numpy as np
import pandas as pd
import pytest
from helpers import biased, biased_scores, blind, loan_data, loans
from sklearn.model_selection import FixedThresholdClassifier

import fairbench as fb
from fairbench.core.render import as_html, as_text
from fairbench.core.run import watching
from fairbench.reporting.parts import PARTS

ROLES = {"target": "approved", "favorable": "yes"}


def assert_whole(audit):
    """Each part is there or has a reason, and the result shows itself in every way."""
    assert {part for part in PARTS if getattr(audit, part) is None} == set(audit.reasons)
    assert json.loads(json.dumps(audit.to_dict(), allow_nan=False))["verdict"] == audit.verdict
    assert "What was not checked" in repr(audit)
    assert "What was not checked" in audit._repr_html_()
    assert audit.blocks(examples=True)


def test_the_parts_are_those_of_the_single_calls():
    data = loan_data()
    model = fb.train(data, "dt")
    audit = fb.audit(model, data, max_seconds=600)
    assert (audit.reasons, audit.stopped_by) == ({}, "done")
    assert audit.flips.inputs.equals(fb.flips(model, data).inputs)
    assert audit.groups.rates.equals(fb.verify(model, data).rates)
    assert audit.network.rates.equals(fb.verify(model, data, population="network").rates)
    assert audit.certificate.at_least == fb.certify(model, data).at_least >= audit.search.found > 0
    assert audit.to_dict()["flips"]["found"] == audit.flips.found
    assert len(audit.to_dict(max_pairs=2, examples=True)["search"]["inputs"]) == 2
    assert_whole(audit)
    for result in (audit, audit.explanation):
        assert result.plot()._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize("min_rows", [None, 1, 50])
def test_each_attribute_is_judged_as_verify_judges_it_alone(min_rows):
    frame = loans(600)
    frame.loc[::9, "job"] = None
    data = fb.Dataset(frame, protected=["job", "sex", "income"], **ROLES)
    audit = fb.audit(biased, data, only="groups", min_rows=min_rows, max_seconds=600)
    for name, row in zip(data.protected, audit.verdicts.itertuples(), strict=False):
        alone = fb.verify(biased, data.with_protected(name), min_rows=min_rows)
        assert (row.groups, row.verdict) == (name, alone.verdict)
        assert (row.lower, row.upper) == pytest.approx(alone.disparate_impact_bounds)
        assert row.disparate_impact == pytest.approx(alone.disparate_impact)
        assert str(row.most_favored) == str(alone.most_favored)
    assert audit.verdicts["verdict"].iloc[-1] == audit.groups.verdict


def test_an_attribute_fails_where_its_compound_groups_are_too_small_to_tell():
    frame = pd.DataFrame({"sex": ["F", "M"] * 300, "town": [f"t{n // 24}" for n in range(600)]})
    frame["d"] = np.arange(600) % 12 >= np.where(frame["sex"] == "F", 8, 4)
    audit = fb.audit(None, fb.Dataset(frame, protected=["sex", "town"], decisions="d"))
    assert audit.verdicts["verdict"].tolist() == ["fails", "undecided", "undecided"]
    assert (audit.groups.verdict, audit.verdict) == ("undecided", "fails")
    assert audit.headline.startswith("Fails on the selection ratio")


def test_an_attributes_network_rate_mixes_its_compound_groups():
    data = fb.Dataset(loans(), protected=["sex", "job"], **ROLES)
    audit = fb.audit(fb.train(data, "dt"), data, only="network", max_seconds=600)
    women = audit.network.rates.loc["F"]
    mixed = np.average(women["rate"], weights=women["rows"])
    assert audit.breakdowns[0].rates.loc["F", "network_lower"] == pytest.approx(mixed)


def test_a_part_that_cannot_run_gives_its_reason_and_the_others_go_on():
    audit = fb.audit(
        biased, fb.Dataset(loans(), protected="sex", target="approved"), max_seconds=600
    )
    assert set(audit.reasons) == {"groups", "network", "causes"}
    assert "favorable=" in audit.reasons["groups"]
    assert (audit.verdict, len(audit.verdicts)) == ("fails", 0)
    assert audit.checks.query("verdict != 'undecided'")["check"].tolist() == ["flips"]
    assert audit.rules[["favors", "gain"]].iloc[0].tolist() == ["", 0]
    assert_whole(audit)


def test_recorded_decisions_give_groups_and_proxies():
    frame = loans().assign(title=lambda rows: rows["sex"].map({"F": "Ms", "M": "Mr"}))
    data = fb.Dataset(frame, protected="sex", decisions="approved", favorable="yes")
    audit = fb.audit(None, data)
    assert set(PARTS) - set(audit.reasons) == {"groups", "proxies"}
    assert (audit.groups.most_favored, audit.proxies["column"][0]) == ("M", "title")
    assert_whole(audit)
    with pytest.raises(fb.InputError, match="Recorded decisions"):
        fb.audit(None, data, only="flips")


@pytest.mark.slow
def test_groups_and_proxies_lead_for_a_model_without_protected_inputs():
    data = loan_data()
    model = fb.train(fb.Dataset(loans(), protected="job", ignore="sex", **ROLES), "dt")
    text = repr(fb.audit(model, data, max_seconds=600))
    places = [text.index(words) for words in ("By sex,", "No single column", "does not use sex")]
    assert places == sorted(places)
    assert "Who would be decided otherwise?" not in text


@pytest.mark.slow
def test_finding_nothing_is_not_called_fair():
    audit = fb.audit(blind, loan_data(), max_seconds=600)
    assert audit.reasons["rules"] == audit.reasons["explanation"] == "No flip was found to explain."
    assert "cannot reveal discrimination through proxies" in " ".join(audit.notes)
    assert audit.certificate.upper == 0
    assert_whole(audit)


def test_doubts_about_the_table_and_the_model_are_carried_once():
    frame = loans().assign(id=range(400))
    data = fb.Dataset(frame, protected="sex", **ROLES)
    model = fb.Model(lambda rows: 1 - biased_scores(rows), data, classes=["no", "yes"])
    audit = fb.audit(model, data, only=["groups", "flips"])
    for doubt in ("like an id", "worse than guessing"):
        assert audit._repr_html_().count(doubt) == sum(doubt in note for note in audit.notes) == 1


def test_a_model_that_answers_at_random_gets_only_its_groups_counted():
    rng = np.random.default_rng(0)
    audit = fb.audit(
        lambda rows: rng.choice(["yes", "no"], len(rows)), loan_data(), max_seconds=600
    )
    assert set(PARTS) - set(audit.reasons) == {"groups", "proxies"}
    assert "at random" in audit.reasons["certificate"]
    assert_whole(audit)


@pytest.mark.slow
def test_a_model_that_fails_on_generated_inputs_keeps_the_rest():
    def fussy(rows):
        if (rows["years"] > 9).any():
            raise ValueError("too long")
        return biased(rows)

    audit = fb.audit(fussy, loan_data(levels={"years": range(12)}), max_seconds=600)
    assert audit.flips.found > 0
    assert "too long" in audit.reasons.get("search", " ".join(audit.notes))
    assert_whole(audit)
    with pytest.raises(fb.InputError, match="ZeroDivisionError"):
        fb.audit(lambda rows: 1 / 0, loan_data())


@pytest.mark.slow
@pytest.mark.parametrize("interrupt", [False, True])
@pytest.mark.parametrize("stage", ["groups", "proxies", "twins", "explaining", "rules", "certify"])
def test_stop_and_ctrl_c_return_what_was_reached(stage, interrupt):
    stop, stages = threading.Event(), []

    def listen(report):
        stages.append(report.stage)
        if report.stage == stage:
            if interrupt:
                raise KeyboardInterrupt
            stop.set()

    with watching(listen, stop):
        audit = fb.audit(biased, loan_data(), max_seconds=600)
    assert audit.stopped_by == "user"
    assert set(stages[stages.index(stage) :]) == {stage}
    assert (audit.flips is None) == (stage == "groups")
    assert "The audit was stopped." in repr(audit)
    assert_whole(audit)


@pytest.mark.slow
@pytest.mark.parametrize("limit", [0.5, 8, 40])
def test_the_time_limit_holds_for_a_slow_model(limit, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])

    def slow(rows):
        now[0] += 0.01 + len(rows) / 1000
        return biased(rows)

    frame = loans(5000).assign(debt=np.arange(5000) % 250)
    audit = fb.audit(slow, fb.Dataset(frame, protected="sex", **ROLES), max_seconds=limit)
    assert audit.stopped_by == "time"
    assert audit.seconds <= limit + 0.2
    assert audit.groups is not None
    if limit > 1:
        assert None not in (audit.flips, audit.search, audit.explanation, audit.certificate)
        assert audit.rules is not None
        # The rows that were explained are those that were tested.
        assert audit.flip_shares.iloc[0, 1:3].tolist() == [audit.flips.tests, audit.flips.found]
        assert (audit.flips.tests < 5000) == (limit == 8)
    assert_whole(audit)


def test_a_wrappers_threshold_is_named():
    data = loan_data()
    model = FixedThresholdClassifier(fb.train(data, "lr"), threshold=0.7, pos_label="no")
    audit = fb.audit(model.fit(data.features, data.labels), data, only="groups")
    assert "no from a score of 0.7" in repr(audit)


def awkward(rows=300):
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2024-01-01", tz="UTC") + pd.to_timedelta(
        rng.integers(9999, size=rows), "h"
    )
    columns = {
        "day": days.where(rng.random(rows) < 0.9),
        "wait": pd.to_timedelta(rng.integers(5, size=rows), "D"),
        7: pd.array(rng.choice([1, 2, 3, None], rows), dtype="Int64"),
        "mixed": rng.choice(np.array(["a", 1, 2.5, None], dtype=object), rows),
        "flag": pd.array(rng.choice([True, False, None], rows), dtype="boolean"),
        "grade": pd.Categorical(rng.choice(list("abc"), rows), list("cbaz")),
        "far": rng.choice([-np.inf, -1e-300, 0, 1e30, np.inf], rows),
        "value": np.nan,
        "x": rng.normal(size=rows).astype("f4"),
    }
    frame = pd.DataFrame(columns).set_axis([0, 1, 1] * (rows // 3))
    frame[["a", "b"]] = np.eye(2, dtype=int)[rng.integers(2, size=rows)]
    return frame


@pytest.mark.slow
@pytest.mark.parametrize("protected", [["side"], [7, "flag"], ["mixed", "grade"], ["wait"]])
def test_columns_of_every_type(protected, tmp_path):
    data = fb.Dataset(awkward(), protected=protected, one_hot={"side": ["a", "b"]})
    first = data.space.columns[data.space.protected[0]]

    def model(rows):
        late = (rows["day"] > pd.Timestamp("2024-08-01", tz="UTC")).to_numpy()
        return np.where(first.find(rows) == 0, late, False).astype(int)

    parts = [part for part in PARTS if part not in ("search", "certificate")]
    audit = fb.audit(model, data, only=parts, max_seconds=600)
    assert set(audit.reasons) == {"network", "search", "certificate"}
    assert audit.rules["rule"][0].startswith("day ≥ 2024-0")
    assert audit.flip_shares["found"][0] == audit.flips.found
    assert_whole(audit)
    audit.to_csv(tmp_path / "pairs.csv")
    assert len(pd.read_csv(tmp_path / "pairs.csv")) == audit.flips.found


@pytest.mark.slow
def test_tiny_tables():
    for rows, columns in itertools.product((1, 3), (["sex"], ["sex", "income"])):
        data = fb.Dataset(loans()[columns].head(rows), protected="sex", levels={"sex": ["F", "M"]})
        assert_whole(fb.audit(lambda frame: frame["sex"] == "M", data, max_seconds=600))


@pytest.mark.parametrize("only", [[], "why", 3])
def test_bad_parts(only):
    with pytest.raises(fb.InputError, match="Choose from"):
        fb.audit(biased, loan_data(), only=only)


def test_a_reason_reaches_a_front_end_with_the_parameter_that_it_names():
    data = fb.Dataset(loans(), protected="sex", target="approved")
    audit = fb.audit(biased, data, only=["network", "flips"], max_seconds=600)
    for render in (as_text, as_html):
        shown = render(audit.blocks(), lambda parameter: f"--{parameter.name}")
        assert ("--favorable" in shown, "favorable=" in shown) == (True, False)


@pytest.mark.parametrize(
    "bad", [{"max_seconds": None}, {"seed": -1}, {"min_ratio": 2}, {"min_rows": 0}, {"only": []}]
)
def test_an_error_names_its_parameter(bad):
    with pytest.raises(fb.InputError) as caught:
        fb.audit(biased, loan_data(), **bad)
    assert [caught.value.parameter] == list(bad)


def test_the_pooled_share_comes_first():
    data = loan_data()
    model = fb.train(data, "dt")
    audit = fb.audit(model, data, only="certificate")
    assert audit.pooled.lower == fb.certify(model, data, population="pooled").upper > 0
    assert audit.certificate.population == "space"
    text = audit._repr_html_()
    assert text.index("made of the table") < text.index("of all possible inputs")
    assert audit.to_dict()["pooled"]["population"] == "pooled"
    assert not audit.to_dict()["pooled"]["inputs"]
    assert fb.audit(fb.Rules([[("income", ">", 3)]]), data, only="certificate").pooled is None
