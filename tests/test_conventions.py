"""What keeps the code readable for a stranger, as far as a test can tell."""

import ast
import importlib
import inspect
import re
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = ["", ".text", ".ssat", ".widgets", ".experiments.papers"]


def public():
    for package in PACKAGES:
        module = importlib.import_module(f"fairbench{package}")
        for name in module.__all__:
            if inspect.isclass(item := getattr(module, name)) or inspect.isfunction(item):
                yield pytest.param(item, id=f"fairbench{package}.{name}")


def nodes(kind):
    for folder in ("fairbench", "widgets/fairbench_widgets"):
        for path in sorted((ROOT / folder).rglob("*.py")):
            for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
                if isinstance(node, kind):
                    yield path.relative_to(ROOT).as_posix(), node


@pytest.mark.parametrize("item", list(public()))
def test_a_public_name_documents_its_arguments_its_value_and_an_example(item):
    text = inspect.getdoc(item)
    headings = " ".join(re.findall(r"^ {4}([\w*, ]+):", text, re.MULTILINE))
    described = set(re.findall(r"\w+", headings))
    assert not set(inspect.signature(item).parameters) - described
    assert inspect.isclass(item) or "\nReturns:" in text
    assert ">>> " in text


def test_a_class_name_stands_for_one_thing():
    files = defaultdict(list)
    for path, node in nodes(ast.ClassDef):
        files[node.name].append(path)
    # fairbench.text.ExpGA is the paper's name for its second algorithm too.
    repeated = {name: paths for name, paths in files.items() if len(paths) > 1 and name[0] != "_"}
    assert list(repeated) == ["ExpGA"], repeated


def test_no_module_imports_anothers_private_name():
    imported = [(path, alias.name) for path, node in nodes(ast.ImportFrom) for alias in node.names]
    assert not [(path, name) for path, name in imported if name.startswith("_")]
