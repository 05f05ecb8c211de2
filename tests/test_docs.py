"""The manual's examples run, its links lead somewhere, and it names everything public."""

import importlib
import re
from pathlib import Path

import pytest

import fairbench as fb

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
NOT_RUN = "<!-- Not run in CI:"  # on the line above an example, with the reason
ADULT_SHARE = {"tiny": 0.1, "quick": 1}


def examples(page):
    text = page.read_text(encoding="utf-8")
    return [
        compile("\n" * text.count("\n", 0, block.start(2)) + block[2], str(page), "exec")
        for block in re.finditer(r"^(.*)\n```python\n((?s:.*?))^```", text, re.MULTILINE)
        if not block[1].startswith(NOT_RUN)
    ]


def loading(adult_share, load=fb.load):
    """`fb.load`, with so much of adult, the one table that makes examples slow."""

    def load_at_scale(name, *args, **options):
        data = load(name, *args, **options)
        return data.split(adult_share)[1] if name == "adult" and adult_share < 1 else data

    return load_at_scale


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if examples(p)], ids=lambda page: page.name)
def test_a_pages_examples_run_in_order(page, run_scale, tmp_path, monkeypatch):
    monkeypatch.setattr(fb, "load", loading(ADULT_SHARE[run_scale]))
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for example in [examples(ROOT / "docs" / "start.md")[0], *examples(page)]:
        exec(example, names)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken


@pytest.mark.parametrize("package", ["", ".text", ".ssat", ".widgets", ".experiments.papers"])
def test_the_reference_names_everything_public(package):
    reference = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    public = importlib.import_module(f"fairbench{package}").__all__
    assert not [name for name in public if not re.search(rf"[`.]{name}`", reference)]
