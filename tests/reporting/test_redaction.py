"""Markers are planted in people's cells, and every output of an audit is searched for them."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import biased, loans

import fairbench as fb
from fairbench.core.messages import Message, Parameter, Private
from fairbench.core.run import Run
from fairbench.individual.table_domain import TableDomain
from fairbench.mitigation.proxies import Proxies
from fairbench.reporting.redaction import reason_for
from fairbench.reporting.rules import _samples, confirmed_rules
from fairbench.reporting.twins import Judge
from fairbench.tables.people import public_texts

ROWS = 300
PAY = np.random.default_rng(0).choice(8_000_000, ROWS, replace=False) * 10 + 10_000_007
MARKERS = re.compile("|".join([r"(?i)name\d+x|person-\d|case-\d|Hamlet|Zoro|Yazi", *map(str, PAY)]))


def marked_table(**roles):
    frame = loans(ROWS).rename(index="person-{}".format).assign(years=5)  # a small space to walk
    frame["name"] = [f"Name{n}x" for n in range(ROWS - 1)] + ["name0x"]  # a note quotes the two
    frame["case"], frame["pay"] = [f"case-{n}" for n in range(ROWS)], PAY
    frame["town"] = ["Hamlet"] * 4 + ["City"] * (ROWS - 4)
    frame["faith"] = ["Yazidi"] * 4 + ["none"] * (ROWS - 5) + ["Zoroastrian"]
    roles = {"protected": ["sex", "faith"], "target": "approved", "favorable": "yes"} | roles
    return fb.Dataset(frame, id="case", **roles)


def decide(rows):
    special = ((rows["town"] == "Hamlet") & (rows["sex"] == "M")) | (rows["faith"] == "Zoroastrian")
    return np.where(special, "yes", np.where(rows["pay"] > 4e7, biased(rows), "no"))


def files(audit, folder, **request):
    audit.to_html(folder / "a.html", **request)
    page = (folder / "a.html").read_text("utf-8")
    return {"page": page, "json": json.dumps(audit.to_dict(**request), allow_nan=False)}


def outputs(audit, folder, **request):
    shown = audit.report(**request) if request else audit
    return files(audit, folder, **request) | {"text": str(shown), "notebook": shown._repr_html_()}


def assert_shown_only_on_request(audit, folder):
    store = fb.Store(folder / "audits.db")
    stored, flagged = store.load(store.save(audit)), audit.worded(lambda p: f"--{p.name}")
    for copy, written in ((audit, outputs), (stored, files), (flagged, files)):
        texts = written(copy, folder) | {"checks": copy.checks.to_csv(), "headline": copy.headline}
        assert {name: MARKERS.findall(text) for name, text in texts.items()} == {
            n: [] for n in texts
        }
        assert "is left out here" not in texts["page"]
    assert all(map(MARKERS.search, outputs(audit, folder, examples=True).values()))


@pytest.mark.slow
def test_a_whole_audit(tmp_path):
    data = marked_table(levels={"pay": [PAY.min(), PAY.max()]})  # so that the space is soon counted
    audit = fb.audit(decide, data, controls=["town", "pay"], max_seconds=600)
    assert set(audit.reasons) == {"network"}
    assert len(audit.rules)
    assert len(audit.certificate.inputs)
    assert_shown_only_on_request(audit, tmp_path)
    assert audit.to_dict().keys() == audit.to_dict(examples=True).keys()
    assert audit.to_dict()["flips"]["found"] == audit.flips.found


@pytest.mark.slow
@pytest.mark.parametrize("min_rows", [None, 1])
def test_tiny_groups_of_a_model_that_is_read(min_rows, tmp_path):
    data = marked_table(ignore=["name", "pay"])
    parts = ["network", "implausible", "rules", "proxies"]
    parts += ["causes"] if min_rows else []  # it is slow, and only `min_rows` lets tiny groups in
    options = {"only": parts, "min_rows": min_rows, "controls": "town", "max_seconds": 600}
    audit = fb.audit(fb.train(data, "dt"), data, **options)
    assert audit.network is not None
    assert_shown_only_on_request(audit, tmp_path)


class Unworded(Exception):
    """An error whose text has no quotes and follows no pattern."""


@pytest.mark.slow
@pytest.mark.parametrize("culprit", ["model", "valid", "inner call"])
def test_what_a_failing_function_says(culprit, tmp_path):
    def fail(rows):
        odd = rows[(rows["town"] == "Hamlet") & (rows["income"] > 3)]
        if len(odd):
            said = f"no\n{odd.iloc[0].to_string()}\nThe model is fine."
            raise (fb.InputError if culprit == "inner call" else Unworded)(said)
        return np.ones(len(rows), dtype=bool)

    def model(rows):
        return decide(rows) if culprit == "valid" or fail(rows).all() else None

    data = marked_table(valid=fail if culprit == "valid" else None)
    audit = fb.audit(model, data, only=["groups", "flips", "search"], max_seconds=600)
    assert "is fine" in " ".join([*audit.notes, *audit.reasons.values()])
    assert_shown_only_on_request(audit, tmp_path)


def test_notes_on_cells_that_are_no_strings(tmp_path):
    frame = loans(ROWS).assign(pay=pd.Series(PAY, dtype=object))
    frame["debt"] = pd.Series([*range(ROWS - 2), b"Hamlet", "?!"], dtype=object)
    audit = fb.audit(
        None, fb.Dataset(frame, protected="sex", decisions="approved", favorable="yes")
    )
    assert sum(bool(MARKERS.search(note)) for note in audit.notes) == 2
    assert_shown_only_on_request(audit, tmp_path)


@pytest.mark.slow
def test_a_repairs_page_quotes_no_cell_even_after_a_store(tmp_path):
    train, test = marked_table().split()
    result = fb.repair(decide, train, "mask", holdout=test)
    assert MARKERS.search(" ".join(result.notes))
    store = fb.Store(tmp_path / "repairs.db")
    for copy in (result, store.load(store.save(result)), replace(result, redacted=None)):
        copy.to_html(tmp_path / "repair.html")
        assert not MARKERS.search(page := (tmp_path / "repair.html").read_text("utf-8"))
        assert ("give them one spelling" in page) == bool(copy.redacted)


def test_one_person_with_many_rows_makes_no_rule_and_no_clue():
    frame = loans(ROWS).assign(case=[0] * 60 + list(range(60, ROWS)))
    frame["years"] = np.where(frame["case"] == 0, 77, frame["years"])
    frame["faith"] = np.where(frame["case"] == 0, "Yazidi", "none")
    frame["town"] = np.where(frame["case"] == 0, "Hamlet", "City")
    roles = {"target": "approved", "favorable": "yes"}

    def model(rows):
        return np.where((rows["years"] == 77) & (rows["sex"] == "M"), "yes", "no")

    for role, is_found in (({"ignore": "case"}, True), ({"id": "case"}, False)):
        data = fb.Dataset(frame, protected="sex", **roles, **role)
        judge = Judge(TableDomain(fb.Model(model, data), data.space), data, ["yes"])
        rows = judge.tested_rows(fb.flips(model, data), Run())
        _, *first = next(_samples(judge, rows, Run(), np.random.default_rng(0)))
        assert first[0].hit.sum() == (60 if is_found else 1)
        assert bool(list(confirmed_rules(data, *first, Run()))) == is_found
        clues = Proxies(data.with_protected("faith"), 0).table["clue"]
        assert clues.str.len().any() == is_found


def test_a_remark_that_the_audit_has_not_examined_is_withheld(tmp_path):
    audit = fb.audit(decide, marked_table(), only="groups")
    earlier = replace(audit, notes=("Name7x is odd.",), redacted={})  # as from an older store
    assert not any(map(MARKERS.search, outputs(earlier, tmp_path).values()))


def test_a_remark_keeps_its_cause_and_its_remedy():
    data = marked_table()
    with pytest.raises(fb.InputError) as caught:
        fb.flips(lambda rows: {}[int(rows["pay"].iloc[0])], data)
    note = Message("Where 'sex' is 'F': b'Ann', 'Zoroastrian', ", Private("7"), ".")
    reason = reason_for(caught.value)
    assert reason == str(caught.value)
    shown = public_texts([reason, note], data)
    assert shown[note] == "Where 'sex' is 'F': '…', '…', …."
    assert shown[reason].startswith(
        "The model raised KeyError: …\nIt must take a table of 'income'"
    )
    assert Parameter("ignore") in shown[reason].parts
    assert not MARKERS.search(shown[reason])


@pytest.mark.slow
def test_pairs_carry_ids_and_keep_real_people_apart(tmp_path):
    frame = loans(60).assign(number=np.arange(60) + 2**60)
    data = fb.Dataset(frame, protected="sex", target="approved", favorable="yes", id="number")
    audit = fb.audit(biased, data, max_seconds=600)
    audit.to_csv(tmp_path / "pairs.csv")
    pairs = pd.read_csv(tmp_path / "pairs.csv", dtype={"number": str})
    features = list(data.features)
    is_row = pairs[features].apply(tuple, axis=1).isin(frame[features].apply(tuple, axis=1))
    assert pairs["origin"].tolist() == np.where(is_row, "real", "generated").tolist()
    assert pairs["number"].notna().equals(is_row)
    named = frame.set_index("number").loc[list(map(int, pairs["number"].dropna())), features]
    assert named.to_numpy().tolist() == pairs.loc[is_row, features].to_numpy().tolist()
    tables = {
        block.title: block.frame for block in audit.blocks(examples=True) if hasattr(block, "frame")
    }
    real, generated = (
        tables[f"{title}:"]
        for title in ("Real people of this table", "Generated inputs near the rows")
    )
    assert real["number"].tolist() == frame.loc[real.index, "number"].tolist()
    assert generated.merge(frame, on=features).empty
    assert "a row of the table (number 1152921504" in audit.explanation.settings["source"]


@pytest.mark.slow
@pytest.mark.parametrize(("people", "id"), [(10, None), (30, None), (60, None), (30, "case")])
def test_people_with_many_rows_are_not_named(people, id, tmp_path):
    frame = loans(people * 40)
    person = np.arange(len(frame)) % people
    frame = frame.assign(sex=np.where(person % 2, "F", "M"), years=person % 7)
    frame["case"] = [f"case-{number}" for number in person]
    frame["faith"] = np.where((person < 2) & bool(id), "Yazidi", "none")
    frame["town"] = np.where((person == 3) & bool(id), "Hamlet", "City")
    roles = {"protected": ["sex", "faith"], "target": "approved", "favorable": "yes", "id": id}
    parts = {"only": ["causes", "proxies", "implausible"], "max_seconds": 600}
    audit = fb.audit(biased, fb.Dataset(frame, **roles), **parts)
    assert id or "case" in audit.proxies["column"].tolist()
    assert not any(map(MARKERS.search, outputs(audit, tmp_path).values()))
