"""What release 0.1 pickled opens, and answers as it did."""

import json
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from pickle_samples import LIBRARIES, answers, table, version

import fairbench as fb

ARCHIVE = zipfile.Path(Path(__file__).with_name("pickles-0.1.zip"))
INDEX = json.loads((ARCHIVE / "index.json").read_text())
SAMPLES = INDEX["samples"]


def pickled(name):
    """A sample's bytes. It is skipped where a library that it holds may not read its own part."""
    for package in {module.partition(".")[0] for module, _ in SAMPLES[name]["names"]} & LIBRARIES:
        then, now = INDEX["versions"][package], version(package)
        if now < then or (now > then and package != "pandas"):
            pytest.skip(f"it was pickled with another version of {package}")
    return (ARCHIVE / name).read_bytes()


def test_every_class_and_function_in_them_is_still_there():
    names = {tuple(pair) for sample in SAMPLES.values() for pair in sample["names"]}
    ours = [(module, name) for module, name in names if module.startswith("fairbench.")]
    assert len(ours) > 15
    ours += [("fairbench.models.training", step) for step in ("as_floats", "as_text")]
    ours += [("fairbench.mitigation.reductions", "Constant")]
    for module, name in ours:
        assert pickle.loads(f"c{module}\n{name}\n.".encode())


@pytest.mark.slow
@pytest.mark.parametrize("name", SAMPLES)
def test_it_answers_as_it_did_and_pickles_again(name):
    sample, (labels, scores) = pickle.loads(pickled(name)), SAMPLES[name]["answers"]
    for copy in (sample, pickle.loads(pickle.dumps(sample))):
        assert answers(name, copy) == [labels, pytest.approx(scores, abs=1e-6)]
    if name.startswith(("model", "repair")):
        data = fb.Dataset(table(), protected="sex", target="approved", favorable="yes")
        assert fb.flips(sample, data).rows == len(data)


def test_a_migrated_model_has_the_attributes_of_a_new_one():
    old = pickle.loads(pickled("model-torch"))
    data = fb.Dataset(table(), protected="sex", target="approved")
    new = fb.Model(old.model, data, columns=old.columns)
    new.predict(table())
    assert vars(old).keys() == vars(new).keys()
    assert (repr(old), old.classes, old.blind) == (repr(new), new.classes, new.blind)
    assert old.backend.gives == "probabilities"


@pytest.mark.slow
def test_it_opens_before_fairbench_is_imported():
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer))"
    shown = subprocess.check_output([sys.executable, "-c", code], input=pickled("model-array"))
    assert shown.strip() == b"Model(SVC)"
