import json

import pytest
from helpers import biased, loan_data, loans

import fairbench as fb


def test_the_parts_are_those_of_the_single_calls():
    data = loan_data()
    audit = fb.audit(biased, data)
    assert audit.flips.inputs.equals(fb.flips(biased, data).inputs)
    assert audit.groups.rates.equals(fb.verify(biased, data).rates)
    assert audit.search.found > 0
    stored = json.loads(json.dumps(audit.to_dict(), allow_nan=False))
    assert stored["flips"]["found"] == audit.flips.found
    assert {"flips", "search", "certificate", "groups"} <= set(stored)


def test_a_part_that_cannot_run_gives_its_reason_and_the_others_go_on():
    audit = fb.audit(biased, fb.Dataset(loans(), protected="sex", target="approved"))
    assert audit.groups is None
    assert "favorable=" in audit.reasons["groups"]
    assert audit.flips.found > 0


def test_recorded_decisions_give_groups_only():
    data = fb.Dataset(loans(), protected="sex", decisions="approved", favorable="yes")
    audit = fb.audit(None, data)
    assert (audit.flips, audit.search, audit.groups.most_favored) == (None, None, "M")
    with pytest.raises(fb.InputError, match="Recorded decisions"):
        fb.audit(None, data, only="flips")


def test_users_text_stays_text_and_examples_can_be_left_out(tmp_path):
    frame = loans().replace({"F": "<i>$\\F$"}).assign(name="<b>Zoe")
    audit = fb.audit(biased, fb.Dataset(frame, protected="sex", target="approved", favorable="yes"))
    pages = {}
    for examples in (True, False):
        audit.to_html(tmp_path / "page.html", examples=examples)
        pages[examples] = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;Zoe" in pages[True]
    assert "<i>" not in pages[True]
    assert "Zoe" not in pages[False]
    for result in (audit, audit.groups, audit.flips, audit.search):
        assert result.plot()._repr_png_().startswith(b"\x89PNG")
