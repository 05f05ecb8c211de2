"""Between values and Python text: for Show code, and for what users type into a field."""

import ast
import csv
import dataclasses
import datetime
import itertools
import math
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from IPython.core.getipython import get_ipython

import fairbench
from fairbench.core.errors import InputError, show
from fairbench.core.settings import settings_of

_WIDTH = 88
_LONGEST_TYPED = 10_000
_MOST_ITEMS = 1000  # of a list or a dict, among which a user's object is looked for


def literal(value: Any) -> str:
    """Python for a plain value. Whatever a text holds, it stays one string."""
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    if isinstance(value, str):
        text = repr(str(value))
        return text if '"' in text or "'" in value else f'"{text[1:-1]}"'
    if isinstance(value, list | tuple):
        items = ", ".join(map(literal, value))
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{literal(k)}: {literal(v)}' for k, v in value.items())}}}"
    if dataclasses.is_dataclass(value) and exported(type(value)):
        usual = {item.name: item.default for item in dataclasses.fields(value)}
        return call(exported(type(value)), **unusual(settings_of(value), **usual))
    if callable(value):
        return name_of(value, getattr(value, "__name__", "method").strip("<>"))
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if isinstance(value, datetime.datetime):
        return f'pd.Timestamp("{value.isoformat()}")'
    if isinstance(value, pd.Timedelta):
        return f'pd.Timedelta("{value}")'
    return f"{value:_}" if type(value) is int and abs(value) >= 10_000 else repr(value)


def exported(kind: type) -> str:
    """A class's public name, such as fb.DQN; nothing if it has none."""
    homes = {"fb": fairbench, "fb.text": fairbench.text}
    name = kind.__name__
    return next((f"{at}.{name}" for at, home in homes.items() if vars(home).get(name) is kind), "")


def is_literal(value: Any) -> bool:
    """Whether a value can be typed."""
    if isinstance(value, list | tuple):
        return all(map(is_literal, value))
    if isinstance(value, dict):
        return is_literal(list(value.items()))
    if isinstance(value, float | np.floating):
        return math.isfinite(value)
    return value is None or isinstance(value, str | int | np.integer | np.bool_)


def call(function: str, *arguments: str, **keywords: Any) -> str:
    """A call with `arguments` as they are and `keywords` as literals, a line each if it is long."""
    parts = [*arguments, *(f"{name}={literal(value)}" for name, value in keywords.items())]
    line = f"{function}({', '.join(parts)})"
    if len(line) <= _WIDTH and "\n" not in line:
        return line
    lines = "".join(f"    {part},\n".replace("\n", "\n    ", part.count("\n")) for part in parts)
    return f"{function}(\n{lines})"


def unusual(values: Mapping[str, Any], **defaults: Any) -> dict[str, Any]:
    """The keywords that a call has to spell out."""
    return {k: v for k, v in values.items() if k not in defaults or v != defaults[k]}


def program(lines: Iterable[str], imports: Iterable[str] = ()) -> str:
    """Lines, under these imports and those that their literals need."""
    body = "\n".join(lines)
    needs = {
        "datetime.": "import datetime",
        "Decimal(": "from decimal import Decimal",
        "pd.Time": "import pandas as pd",
    }
    first = [*(line for sign, line in needs.items() if sign in body), "import fairbench as fb"]
    return "\n".join([*dict.fromkeys([*first, *imports]), "", body])


def name_of(value: Any, otherwise: str) -> str:
    """Python for `value` in the notebook: a variable, or an attribute or item of one.

    If there is none, a name that stands for nothing else. Outside a notebook, `otherwise`.
    """
    if not (variables := _variables()):
        return otherwise
    public = {name: held for name, held in variables.items() if name[0] != "_" and name != "Out"}
    parts = (part for name, held in public.items() for part in _parts(name, held))
    names = (name for name, held in itertools.chain(public.items(), parts) if held is value)
    return next(names, None) or unused(f"your_{otherwise}", variables)


def is_placeholder(python: str) -> bool:
    """Whether `name_of` found nothing."""
    return python.isidentifier() and bool(variables := _variables()) and python not in variables


def unused(name: str, taken: Container[str]) -> str:
    """The name, with a number if it is taken."""
    numbered = (f"{name}_{number}" for number in itertools.count(2))
    return next(each for each in itertools.chain([name], numbered) if each not in taken)


def _variables() -> dict[str, Any]:
    shell: Any = get_ipython()
    return dict(shell.user_ns) if shell else {}


def _parts(name: str, held: Any) -> Iterator[tuple[str, Any]]:
    """An object's items or attributes, each with its Python. None of the user's code runs."""
    if type(held) in (dict, list, tuple):
        items = held.items() if isinstance(held, dict) else enumerate(held)
        for key, item in list(itertools.islice(items, _MOST_ITEMS)):
            if is_literal(key):
                yield f"{name}[{literal(key)}]", item
        return
    with suppress(AttributeError):
        for key, item in list(object.__getattribute__(held, "__dict__").items()):
            if key.isidentifier() and key[0] != "_":
                yield f"{name}.{key}", item


def typed(name: str, text: str) -> list[Any]:
    """The values in a field, between commas. Bare words are texts. Nothing is ever run.

    >>> typed("depth", "2, 0.5, None, (1, -2), semi-directed")
    [2, 0.5, None, (1, -2), 'semi-directed']
    """

    def value(node: ast.expr) -> Any:
        if all(isinstance(n, ast.Name | ast.BinOp | ast.Sub | ast.Load) for n in ast.walk(node)):
            return ast.get_source_segment(listed, node)
        return ast.literal_eval(node)

    listed = f"[{text.strip()}]"
    if len(text) <= _LONGEST_TYPED:
        with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            if isinstance(tree := ast.parse(listed, mode="eval").body, ast.List):
                return [value(node) for node in tree.elts]
    raise InputError(
        f"{name} cannot be {show(text[:60])}. Type numbers or words, with commas between several."
    )


def typed_value(name: str, text: str) -> Any:
    """The one value in a field: None if it is empty, and the text itself if there are several."""
    values = typed(name, text) or [None]
    return values[0] if len(values) == 1 else text


def typed_texts(text: str) -> list[str]:
    """The names or labels in a field, between commas. One with a comma stands in quotes.

    >>> typed_texts('<=50K, "yes, later", 1 '), typed_texts("'x', 'w'")
    (['<=50K', 'yes, later', '1'], ['x', 'w'])
    """
    quote = "'" if text.lstrip().startswith("'") else '"'  # as when pasted from a message
    cells = next(csv.reader([text.strip()], skipinitialspace=True, quotechar=quote))
    return [cell.strip() for cell in cells]


def as_typed(values: Iterable[Any]) -> str:
    """What `typed` reads as these values."""

    def spelled(value: Any) -> str:
        with suppress(InputError):
            if isinstance(value, str) and typed("", value) == [value]:
                return value
        return literal(value)

    return ", ".join(map(spelled, values))
