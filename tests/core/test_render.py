"""The renderer, against what an HTML parser reads from its pages."""

import math
import subprocess
import sys
from html.parser import HTMLParser

import pandas as pd
import pytest

from fairbench.core import blocks, style
from fairbench.core.blocks import Chart, Heading, Mark, Stretch, Table, TextPair
from fairbench.core.messages import Message, Parameter
from fairbench.core.render import BLOCKS, as_html, as_text, fragment

MARKUP = """</style></svg>"'><img src=x>&amp;{{ 7 * 7 }}$a$"""


class Parsed(HTMLParser):
    """A page's elements with their attributes, and its text outside of style sheets."""

    def __init__(self, page):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(page)
        self.close()
        self.tags = [tag for tag, _ in self.elements]

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        if self.cdata_elem is None:
            self.text += data

    def all(self, tag):
        return [attributes for name, attributes in self.elements if name == tag]


def every_block(text):
    """Each kind of block with `text` wherever one can stand, and how often a reader sees it."""
    frame = pd.DataFrame([[text]], columns=pd.Index([text], dtype=object), dtype=object)
    stretches = [Stretch(text), Stretch(text, twin=text), Stretch(text, source=text)]
    return {
        "str": (text, 1),
        "Heading": (Heading(text), 1),
        "Lead": (blocks.Lead(text), 1),
        "Caution": (blocks.Caution(text), 1),
        "Footnote": (blocks.Footnote(text), 1),
        "Card": (blocks.Card(*[text] * 6), 5),
        "Facts": (blocks.Facts([(text, text)]), 2),
        "Table": (Table(text, frame), 3),
        "PageTable": (blocks.PageTable(text, frame), 3),
        "PairTable": (blocks.PairTable(text, frame), 3),
        "Chart": (Chart(text, frame, [Mark(0.5, tone=text)], legend=text), 4),
        "TextPairs": (blocks.TextPairs(text, [TextPair(text, text, stretches)]), 7),
    }


@pytest.mark.parametrize("kind", every_block(""))
def test_markup_stays_text_and_adds_no_element(kind):
    (block, times), (harmless, _) = every_block(MARKUP)[kind], every_block("x")[kind]
    page = Parsed(as_html([block]))
    assert page.text.count(MARKUP) == times
    assert page.tags == Parsed(as_html([harmless])).tags
    assert "mathjax_ignore" in page.all("div")[0]["class"]
    assert MARKUP in " ".join(as_text([block]).split())


@pytest.mark.parametrize("kind", every_block(""))
def test_control_characters_are_spelled_out(kind):
    block, _ = every_block("a\x1b[2J\u202e\ud800")[kind]
    for shown in (as_text([block]), as_html([block])):
        assert r"a\x1b[2J\u202e\ud800" in shown
        assert not set(shown) & set("\x1b\u202e\ud800")


@pytest.mark.parametrize(
    "kind", ["str", "Heading", "Lead", "Caution", "Footnote", "Card", "Table", "Chart", "TextPairs"]
)
def test_a_front_end_spells_parameters_its_way(kind):
    advice = Message("Set ", Parameter("min_rows", "5"))
    block, _ = every_block(advice)[kind]
    for render in (as_text, as_html):
        assert "Set min_rows=5" in render([block])
        assert "Set --min_rows 5" in render([block], lambda p: f"--{p.name} {p.value}")


def test_a_spelling_changes_neither_a_users_text_nor_the_look():
    caution = blocks.Caution("The column 'min_rows=' needs ", Parameter("min_rows"))
    page = Parsed(as_html([caution], lambda parameter: "<Smallest group>"))
    assert page.text.strip() == "The column 'min_rows=' needs <Smallest group>"
    assert page.all("p") == [{"class": "caution"}]


def test_only_what_a_template_made_enters_another_unescaped():
    made = as_html([Heading("a")])
    assert "h2" in Parsed(fragment(BLOCKS, "figure", made, "")).tags
    assert "h2" not in Parsed(fragment(BLOCKS, "figure", made + MARKUP, "")).tags


def test_numbers_align_changes_stand_out_and_exponents_are_raised():
    frame = pd.DataFrame({"a": ["F → M"] * 2, "b": ["1,200", None], "c": ["1", "2 × 10^15"]})
    page = as_html([Table("", frame)])
    assert [cell.get("class") for cell in Parsed(page).all("td")] == ["change", "number", None] * 2
    assert "2&nbsp;×&nbsp;10<sup>15</sup>" in page


def test_only_a_pages_table_wraps_and_cuts_long_cells():
    frame = pd.DataFrame({"a": ["x" * 160, "y" * 161]})
    whole, cut = as_html([Table("", frame)]), as_html([blocks.PageTable("", frame)])
    assert "y" * 161 in whole
    assert Parsed(whole).all("td") == [{"style": "white-space: nowrap"}] * 2
    assert Parsed(cut).all("td") == [{}] * 2
    assert f">{'x' * 160}<" in cut
    assert f">{'y' * 159}…<" in cut


def test_marks_lie_where_their_values_do():
    marks = [Mark(-1), Mark(1, (0, 9), other=2), Mark(math.nan, (-1, 1), other=math.nan)]
    page = Parsed(as_html([Chart("", pd.DataFrame({"a": [1, 2, 3]}), marks, -2, 2, line=-1)]))
    assert [(bar["x"], bar["width"]) for bar in page.all("rect")] == [("25.0%", "25.0%")]
    assert [dot["cx"] for dot in page.all("circle")] == ["75.0%"]
    assert len(page.all("path")) == 1
    lines = {
        line["class"]: [float(line[x][:-1]) for x in ("x1", "x2")] for line in page.all("line")
    }
    assert lines == {"grid": [50, 50], "limit": [25, 25], "span": [50, 100], "range": [25, 75]}


def test_a_terminal_leaves_out_the_columns_that_do_not_fit():
    lines = as_text([Table("Wide:", pd.DataFrame([["x" * 30] * 6]))]).splitlines()
    assert (lines[2].count("x"), lines[3]) == (90, "  (and 3 more columns)")


def test_a_figure_keeps_its_labels_as_text_and_takes_the_pages_colors():
    def draw(ax):
        ax.plot([0, 1], color=style.BLUE)
        ax.set_xlabel(style.literal(f"--> {MARKUP}"))

    svg = style.as_svg(style.drawn(draw), MARKUP, {style.BLUE: "var(--blue)"})
    page = Parsed(svg)
    assert page.all("svg")[0]["aria-label"] == MARKUP
    assert not {"img", "style"} & set(page.tags)
    assert "stroke: var(--blue)" in svg
    assert "#000000" not in svg


@pytest.mark.slow
def test_jinja_is_loaded_only_for_html():
    code = "import sys, fairbench as fb; repr(fb.load('ricci')); print('jinja2' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
