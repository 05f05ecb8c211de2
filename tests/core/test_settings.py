"""A declared range gives the check, the help and the parameter's name in the error."""

import inspect
import math
import pickle
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pytest

from fairbench import InputError
from fairbench.core.messages import Parameter, worded
from fairbench.core.ranges import Choice, Count, Number, Seconds, Several
from fairbench.core.settings import Settings, checked, setting


@dataclass(frozen=True)
class Walk(Settings):
    """A walk."""

    steps: int | None = setting(5, "Steps in a walk", Count(1, 9))
    start: str = setting("rows", "Where it starts", Choice("rows", "uniform"))
    chances: tuple[float, float] = setting((1, 0), "First and last", Several(Number(0, 1), 2))
    greedy: bool = setting(True, "Whether it climbs")


@checked
def walk(name, steps: Annotated[int, Count(1, 9)] = 5, *, max_seconds: Seconds = None):
    return name, steps, max_seconds


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("steps", 10, "steps must be a whole number from 1 to 9, not 10."),
        ("steps", True, "steps must be a whole number from 1 to 9, not True."),
        ("start", "Row", "There is no start 'Row'. Did you mean 'rows'?"),
        ("start", None, "There is no start None."),
        ("chances", [0.5], "chances must be a list of 2 values, each at least 0 and at most 1"),
        ("chances", (0, math.nan), "chances must be a list of 2"),
        ("chances", 0.5, "chances must be a list of 2"),
        ("greedy", "no", "greedy must be True or False, not 'no'."),
    ],
)
def test_a_value_outside_its_range_is_refused_by_name(name, value, message):
    with pytest.raises(InputError) as raised:
        Walk(**{name: value})
    assert str(raised.value).startswith(message)
    assert raised.value.parameter == name


def test_values_inside_are_kept_and_lists_become_tuples():
    assert Walk(None, chances=np.array([0.5, 1])) == Walk(None, chances=(0.5, 1.0))


def test_a_function_checks_positional_and_keyword_arguments():
    assert walk("a", 9, max_seconds=None) == ("a", 9, None)
    for arguments, keywords in [([0], {}), ([None], {}), ([], {"max_seconds": 0})]:
        with pytest.raises(InputError):
            walk("a", *arguments, **keywords)


def test_help_shows_the_range():
    assert "steps: Steps in a walk (a whole number from 1 to 9)." in Walk.__doc__
    assert "a whole number from 1 to 9] = 5" in str(inspect.signature(walk))


def test_an_error_keeps_its_parameters_when_wrapped_or_sent_to_another_process():
    inner = InputError("'threshold=' is no label. Pass ", Parameter("threshold", "0.5"), ".")
    error = pickle.loads(pickle.dumps(InputError("Left out: ", inner.message)))
    assert str(error) == "Left out: 'threshold=' is no label. Pass threshold=0.5."
    flagged = worded(error.message, lambda parameter: f"--{parameter.name} {parameter.value}")
    assert flagged == "Left out: 'threshold=' is no label. Pass --threshold 0.5."
