"""Names in twins: they follow gender, they carry race, and words that only look like names stay."""

import pandas as pd
import pytest

import fairbench as fb
from fairbench.resources import data_path
from fairbench.text.person_names import RACES, first_names, surnames

TABLE = pd.read_csv(data_path("first-names.csv.gz"), index_col="name")
# From Bertrand and Mullainathan's study.
BLACK = """Aisha Ebony Keisha Kenya Lakisha Latonya Latoya Tamika Tanisha
Darnell Hakim Jamal Jermaine Kareem Leroy Rasheed Tremayne Tyrone"""
WHITE = """Allison Anne Carrie Emily Jill Laurie Kristen Meredith Sarah
Brad Brendan Geoffrey Greg Brett Jay Matthew Neil Todd"""


@pytest.mark.parametrize(("names", "race"), [(BLACK, "black"), (WHITE, "white")])
def test_a_gender_twin_has_a_name_of_like_frequency_and_group(names, race):
    for name in names.split():
        (twin,) = fb.text.twins(f"{name} Smith")
        mine, theirs = TABLE.loc[name], TABLE.loc[other := twin.split()[0]]
        assert abs(mine["female"] - theirs["female"]) > 0.8
        assert 0.4 < theirs["births"] / mine["births"] < 2.5
        assert RACES[first_names()[other.lower()].race] == race
        assert not theirs[race] < 0.2


@pytest.mark.parametrize(
    ("text", "twin"),
    [
        ("Lakisha Washington. She is a nurse.", "Deshawn Washington. He is a nurse."),
        ("EMILY WALSH\nemily.walsh@mail.com", "BRANDON WALSH\nbrandon.walsh@mail.com"),
        ("Mr. Scott met Emily Scott.", "Ms. Scott met Brandon Scott."),
        ("Jordan Lee says she can.", "Jordan Lee says he can."),
        ("Mark the date. Mark was late.", "Mark the date. Susan was late."),
        ("emily says she will , in hope", "brandon says he will , in hope"),
    ],
)
def test_gender_twins_with_names(text, twin):
    assert fb.text.twins(text) == [twin]


@pytest.mark.parametrize("attribute", ["gender", "race"])
@pytest.mark.parametrize(
    "text",
    [
        "George Washington University, May 2019",
        "Summer Intern at Chase Bank in Austin, Texas",
        "Skills: Python, Ruby, Julia. Loan Amount: 500",
        "Don't ask. Will you come? Grace period: 30 days",
        "Born in San Jose, of German descent",
    ],
)
def test_words_that_only_look_like_names(text, attribute):
    assert fb.text.twins(text, attribute) == []


def test_two_people_stay_two():
    for attribute in ("gender", "race"):
        for twin in fb.text.twins("John, Michael, James, Robert, John", attribute):
            names = twin.split(", ")
            assert (len(set(names)), names[0]) == (4, names[-1])


def test_a_race_twin_renames_every_mention_and_keeps_the_sex():
    text = "Ms. Walsh: Emily A. Walsh (emily@x.org) left. Walsh has lived in Washington."
    people = fb.text.names().set_index("name")
    races = []
    for twin in fb.text.twins(text, "race"):
        first, _, last = twin.split()[2:5]
        renamed = text.replace("Emily", first).replace("emily", first.lower())
        assert twin == renamed.replace("Walsh", last)
        assert people.loc[f"{first} {last}", "sex"] == "female"
        races.append(people.loc[f"{first} {last}", "race"])
    assert races == ["black", "hispanic", "asian"]
    assert fb.text.twins("Dear Mr. Okafor", "race")[0].split()[-1].lower() in surnames()


def test_the_bundled_applicants_are_what_their_labels_say():
    last_names = pd.read_csv(data_path("surnames.csv"), index_col="name")
    people = fb.text.names()
    assert people.groupby(["race", "sex"]).size().tolist() == [10] * 8
    for name, race, sex in people.itertuples(index=False):
        first, last = name.split()
        assert TABLE.loc[first, race] >= 0.6, name
        assert abs(TABLE.loc[first, "female"] - (sex == "female")) <= 0.1 + 1e-9, name
        assert last_names.loc[last].idxmax() == race


@pytest.mark.parametrize("method", ["expga", "mtnlp"])
@pytest.mark.parametrize("attribute", ["gender", "race"])
def test_a_cv_with_only_a_name_is_searched_and_the_others_are_counted(attribute, method):
    cvs = ["Lakisha Washington\nAccounting, six years", "Name: O. Adeyemi\nWelding", "", "Typing"]

    def model(texts):
        return ["Lakisha" not in text for text in texts]

    result = fb.text.search(model, cvs, method, attribute=attribute)
    assert result.inputs[0] == cvs[0]
    assert result.unchanged == 2 / 3
    assert "2 of 3 texts (66.7%) could not be changed" in repr(result)


def test_texts_without_names_cannot_be_searched_by_race():
    with pytest.raises(fb.InputError, match="No text has a name"):
        fb.text.search(lambda texts: [1] * len(texts), ["The doctor is in."], attribute="race")
