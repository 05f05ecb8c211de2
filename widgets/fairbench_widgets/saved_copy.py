"""What a notebook's file keeps of a widget: its result as plain HTML, and its settings.

The copy is an output of its own, after the widget's. Style sheets show the widget while it is
alive, and the copy otherwise. The other half of this is extension/src/saved.ts:

- An update of an output misses a page that was reloaded, so the extension applies it, and asks
  for all copies again whenever it connects.
- It writes the settings into the cell's metadata, which comes back here when the cell is run.
- Running a cell clears its outputs, so it hands the last copy to the cell's new widget.
"""

import base64
import hashlib
import json
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from itertools import groupby
from typing import Any, NamedTuple

import ipywidgets as ui
from IPython.core.getipython import get_ipython
from IPython.display import display
from matplotlib.figure import Figure

from fairbench.core.blocks import Block
from fairbench.core.messages import Spelling
from fairbench.core.render import Html, as_html, as_text
from fairbench_widgets import markup
from fairbench_widgets.settings import Choices

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
_CHANNEL = "fairbench"

_shown: weakref.WeakValueDictionary[str, "SavedCopy"] = weakref.WeakValueDictionary()
_made = Counter[tuple[str, str]]()  # the widgets of each title that a cell's run has made


class Page(NamedTuple):
    """A copy's content.

    Attributes:
        lasting: whether it outlives a rerun of its cell: it has a result, and holds no people.
    """

    html: str
    text: str
    lasting: bool = False


def page(
    heading: tuple[str, str],
    settings: Mapping[str, str],
    parts: Iterable[Block | Figure],
    spell: Spelling,
) -> Page:
    """A title and what it is about, the settings in words, and a result's blocks and figures."""
    html, blocks = [], list[Block]()
    for are_figures, run in groupby(parts, lambda part: isinstance(part, Figure)):
        some: list[Any] = list(run)
        if are_figures:  # Jupyter drops SVG from a notebook that is not trusted yet
            pictures = (base64.b64encode(figure._repr_png_()).decode() for figure in some)
            html += [markup.html("picture", png, " ".join(heading)) for png in pictures]
        else:
            html.append(as_html(some, spell))
            blocks += some
    line = " · ".join(f"{label}: {words}" for label, words in settings.items())
    whole = markup.html("copy", *heading, line, Html("".join(html)))
    return Page(str(whole), as_text([" ".join(heading), line, *blocks], spell))


class SavedCopy:
    """One widget's output, and its place in the metadata of the cell that made the widget.

    Args:
        first: the settings that the cell's code gave it.
        inherit: is given the copy from before the cell was run again.

    Attributes:
        remembered: the settings from that time. None if the code now gives other first ones.
    """

    def __init__(self, title: str, first: Choices, inherit: Callable[[Page], None]) -> None:
        self.inherit, self._lock = inherit, threading.Lock()
        self._outputs: list[Any] = []
        self._sent: tuple[Page, Choices | None] | None = None
        self._kernel = getattr(get_ipython(), "kernel", None)
        request = self._kernel.get_parent() if self._kernel else {}
        made = request.get("msg_id", ""), title
        _made[made] += 1
        cell = request.get("metadata", {})
        self._tag: dict[str, Any] = {
            "version": 0,
            "cell": cell.get("cellId"),
            "slot": f"{title} {_made[made]}",
            "first": hashlib.sha256(json.dumps(first).encode()).hexdigest()[:16],
        }
        self.remembered: Choices | None = None
        slots = cell.get("fairbench")
        match slots.get(self._tag["slot"]) if isinstance(slots, dict) else None:
            case {"first": code, "settings": dict(settings)} if code == self._tag["first"]:
                self.remembered = settings

    @property
    def is_shown(self) -> bool:
        return bool(self._outputs)

    def display(self, widget: ui.Widget, content: Page, settings: Choices | None) -> None:
        """Show the widget, and the copy after it. `settings`: see `update`."""
        show: Any = display
        view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
        show({WIDGET_VIEW: view, "text/plain": repr(widget)}, raw=True)
        with self._lock:
            self._tag["id"], self._sent = widget.model_id, (content, settings)
            data, options = self._message()
            self._outputs.append(show(data, **options, display_id=True))
        _shown[widget.model_id] = self
        if self._kernel:
            self._kernel.comm_manager.register_target(_CHANNEL, _answer)

    def update(self, content: Page, settings: Choices | None) -> None:
        """Replace the copy, and the cell's settings unless these are None."""
        with self._lock:
            changed, self._sent = self._sent != (content, settings), (content, settings)
            self._tag["version"] += changed
        if changed:
            self.send()

    def send(self) -> None:
        """Tell the pages that are open."""
        with self._lock:
            data, options = self._message()
            for output in filter(None, self._outputs):
                output.update(data, **options)

    def _message(self) -> tuple[dict[str, str], dict[str, Any]]:
        assert self._sent is not None
        content, settings = self._sent
        tag = self._tag | {"settings": settings, "lasting": content.lasting}
        data = {"text/html": content.html, "text/plain": content.text}
        return data, {"metadata": {"fairbench": tag}, "raw": True}


def _answer(channel: Any, message: Mapping[str, Any]) -> None:
    """The extension has an earlier copy for one widget, or else asks for all the present ones."""
    match message["content"]["data"]:
        case {"id": str(widget), "html": str(html), "text": str(text)}:
            if widget in _shown:
                _shown[widget].inherit(Page(html, text, lasting=True))
        case _:
            for copy in list(_shown.values()):
                copy.send()
    channel.close()
