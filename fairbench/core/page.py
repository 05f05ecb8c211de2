"""A result as one page to hand over. It has no script, fetches nothing, and prints."""

import datetime
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from fairbench.core.blocks import Block, Section
from fairbench.core.messages import Spelling
from fairbench.core.paths import write_text
from fairbench.core.render import fragment, spelled
from fairbench.core.result import Result

_spelling: ContextVar[Spelling | None] = ContextVar("spelling", default=None)


@contextmanager
def pages_spelled(spell: Spelling) -> Iterator[None]:
    """Have the pages that are written inside name parameters as a front-end does."""
    token = _spelling.set(spell)
    try:
        yield
    finally:
        _spelling.reset(token)


def write_page(
    path: str | os.PathLike[str],
    result: Result,
    *,
    title: str,
    subject: str,
    badge: tuple[str, str, str],
    opening: Sequence[Block],
    sections: Sequence[Section],
    remark: str = "",
    figures: Mapping[str, str] | None = None,
) -> None:
    """Write the page. Its footer has the result's time, seed, fingerprint and versions.

    Args:
        title: "of a stand-in model" is added if the result's settings have `stand_in`.
        subject: the line under the title.
        badge: the outcome in a word or two, a caption, and its tone: "good", "bad" or "open".
        remark: a sentence to open the footer with.
        figures: by a section's name, the `style.as_svg` to put under its heading.
    """
    if result.settings.get("stand_in"):
        title += " of a stand-in model"

    def respelled(blocks: Sequence[Block]) -> list[Block]:
        return [spelled(block, _spelling.get()) for block in blocks]

    opening = respelled(opening)
    sections = [section._replace(blocks=respelled(section.blocks)) for section in sections]
    parts = result, title, subject, badge, opening, sections, figures or {}, remark
    today = datetime.date.today()
    write_text(path, fragment("fairbench.core/templates/page.jinja", "page", *parts, today))
