"""Using a widget from Python, by its controls' labels."""

import html
import re
from unittest.mock import patch

import ipywidgets as ui

from fairbench_widgets.controls import NumberSlider

EXAMPLES = "People's rows in the report and the result"


def parts(widget, *, in_view=False):
    """A widget and all that it holds, in the page's order."""
    if not in_view or widget.layout.display != "none":
        yield widget
        for child in getattr(widget, "children", ()):
            yield from parts(child, in_view=in_view)


def shown(widget):
    """All the HTML in a widget."""
    return "".join(part.value for part in parts(widget) if isinstance(part, ui.HTML))


def with_role(widget, role):
    """The text of a widget's "status" or of its "alert"."""
    return html.unescape("".join(re.findall(f'role="{role}">([^<]*)', shown(widget))))


def controls(widget, label):
    """The controls in view with this label, or if there are none, the hidden ones."""
    for in_view in (True, False):
        found = parts(widget, in_view=in_view)
        if labeled := [part for part in found if getattr(part, "description", "") == label]:
            return labeled
    raise LookupError(label)


def control(widget, label):
    return controls(widget, label)[0]


def choose(widget, **values):
    for label, value in values.items():
        control(widget, label.replace("_", " ")).value = value


def set_settings(widget, **values):
    for name, value in values.items():
        control(control(widget, "Settings"), name).value = value


def tab_bars(widget):
    return [part for part in parts(widget) if isinstance(part, ui.ToggleButtons)]


def sliders(widget):
    return [part for part in parts(widget) if isinstance(part, NumberSlider)]


def from_code(widget, **names):
    exec(widget.code, names)
    return names["result"]


def tour(widget):
    """Open every tab and draw the saved copy. Returns all that was shown."""
    pages, alerts = [shown(widget)], with_role(widget, "alert")
    for bar in tab_bars(widget):
        for name in bar.options:
            bar.value = name
            pages.append(shown(widget))
            assert with_role(widget, "alert") == alerts
    assert "That ended with" not in alerts
    assert "could not be drawn" not in saved(widget)["text/html"]
    return "".join(pages)


def saved(widget):
    """A widget's saved copy, by MIME type."""
    with patch("fairbench_widgets.saved_copy.display", return_value=None) as display:
        widget._ipython_display_()
    return display.call_args.args[0]


def timeless(value):
    if isinstance(value, dict):
        timed = ("seconds", "found_per_second", "history", "max_seconds")
        return {key: timeless(item) for key, item in value.items() if key not in timed}
    return list(map(timeless, value)) if isinstance(value, list) else value


def assert_same(result, other):
    assert timeless(result.to_dict()) == timeless(other.to_dict())
