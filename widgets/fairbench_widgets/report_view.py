"""An audit's report in tabs: the findings first, then the evidence for them."""

import ipywidgets as ui

from fairbench.core.blocks import Block, Facts, Heading
from fairbench.core.messages import Spelling
from fairbench.core.render import as_html
from fairbench.reporting.result import AuditResult
from fairbench_widgets import markup
from fairbench_widgets.controls import Guarded
from fairbench_widgets.privacy import ExamplesTick


class ReportView(ui.VBox):
    """Only the tab in front is sent to the browser. Without a result it takes no room."""

    def __init__(self, guarded: Guarded, spell: Spelling, examples: ExamplesTick) -> None:
        self._spell, self._examples = spell, examples
        self._tabs: dict[str, list[Block]] = {}
        self._bar, self._page = ui.ToggleButtons().add_class("fairbench-tabs"), ui.HTML()
        self._bar.observe(guarded(self._draw), "value")
        super().__init__([self._bar, self._page])

    def show(self, result: AuditResult | None) -> None:
        """Begin with the findings."""
        self._tabs = {} if result is None else _tabs(result, self._examples.on_screen)
        markup.visible(self, self._tabs)
        if self._tabs:
            self._bar.options = list(self._tabs)
            self._bar.index = 0
        self._draw()

    def _draw(self) -> None:
        blocks = self._tabs.get(self._bar.value)
        self._page.value = as_html(blocks, self._spell) if blocks else ""


def _tabs(result: AuditResult, examples: bool) -> dict[str, list[Block]]:
    opening, sections = result.opening(examples), result.sections(examples)
    tabs: dict[str, list[Block]]
    tabs = {"Findings": [block for block in opening if not isinstance(block, Heading | Facts)]}
    tabs |= {name: [Heading(title), *blocks] for name, title, blocks in sections}
    facts = [block for block in opening if isinstance(block, Facts)]
    return tabs | {"Setup": [Heading("What was audited"), *facts]}
