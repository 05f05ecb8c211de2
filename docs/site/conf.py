"""Sphinx's settings for `make docs`.

The source folder is the repository, so the same links work there and on the site. The README is
the front page, and its table under "Documentation" is the site's contents.
"""

import importlib
import json
import re
from pathlib import Path
from typing import Any

import jinja2
from docutils import nodes
from latex2mathml.converter import convert
from sphinx.application import Sphinx

from fairbench.core.result import Result
from fairbench.experiments.papers import PAPERS
from fairbench_widgets.server import card, installed

HERE = Path(__file__).parent

project = html_title = "fairbench"
root_doc = "README"
include_patterns = ["*.md", "docs/*.md", "docs/site/*.rst", "data/README.md", "notebooks/**.ipynb"]
exclude_patterns = ["**/.ipynb_checkpoints"]
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

myst_heading_anchors = 4
myst_enable_extensions = ["dollarmath"]
myst_dmath_allow_space = myst_dmath_allow_digits = False  # so that amounts stay text
nb_execution_mode = "off"  # the notebooks are saved with their outputs
nb_mime_priority_overrides = [("html", "application/vnd.jupyter.widget-view+json", None)]

default_role = "code"  # docstrings put code in single backticks
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_ivar = True
add_module_names = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_math_renderer = "mathml"  # the default one fetches its script from the network
html_show_copyright = html_copy_source = False
html_static_path = ["static"]
html_css_files = ["site.css"]


def _subclasses(base: type) -> set[type]:
    return {each for child in base.__subclasses__() for each in (child, *_subclasses(child))}


def _public(package: str) -> list[tuple[str, str]]:
    """The autodoc directive and the name of each of a package's exports."""
    module = importlib.import_module(package)
    members = {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}
    return [
        ("autoclass" if isinstance(member, type) else "autofunction", name)
        for name, member in members.items()
        if callable(member)
    ]


def _picture(notebook: str) -> str:
    """A notebook's first figure in base64, if it has one."""
    cells = json.loads((HERE.parents[1] / "notebooks" / notebook).read_bytes())["cells"]
    found = re.search(r"iVBORw0KGgo[\w+/=]+", json.dumps(cells))  # how every PNG begins
    return found[0] if found else ""


def _fill_in(app: Sphinx, name: str, source: list[str]) -> None:
    """Give the front page its contents, and render the two pages that are templates."""
    if name == root_doc:
        table = source[0].partition("## Documentation")[2]
        for caption, row in re.findall(r"^\| (.+?) \| (\[.*)", table, re.MULTILINE):
            pages = "\n".join(re.findall(r"\]\(([^)#]+)\)", row))
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n{pages}\n```\n"
        source[0] += "\n```{toctree}\n:hidden:\n:glob:\n:caption: From the code\ndocs/site/*\n```\n"
    elif name.startswith("docs/site/"):
        source[0] = jinja2.Template(source[0], trim_blocks=True).render(
            public=_public,
            papers=PAPERS,
            results=sorted(_subclasses(Result), key=lambda kind: kind.__name__),
            cards=[card(each) | {"picture": _picture(each)} for each in installed()],
        )


def _mathml(writer: Any, node: nodes.Element) -> None:
    display = "block" if isinstance(node, nodes.math_block) else "inline"
    writer.body.append(convert(node.astext(), display=display))
    raise nodes.SkipNode


def setup(app: Sphinx) -> None:
    app.connect("source-read", _fill_in)
    app.add_html_math_renderer("mathml", (_mathml, None), (_mathml, None))
