"""An audit's report in tabs: the findings first, then the evidence for them."""

import ipywidgets as ui

from fairbench.core.blocks import Block, Card, Caution, Facts, Heading, Lead
from fairbench.core.messages import Spelling
from fairbench.core.render import as_html
from fairbench.reporting.result import AuditResult
from fairbench_widgets import markup
from fairbench_widgets.controls import Guarded


class ReportView(ui.VBox):
    """Only the tab in front is sent to the browser. Without a result it takes no room."""

    def __init__(self, guarded: Guarded, spell: Spelling) -> None:
        self._spell = spell
        self._tabs: dict[str, list[Block]] = {}
        self._bar, self._page = ui.ToggleButtons().add_class("fairbench-tabs"), ui.HTML()
        self._bar.observe(guarded(self._draw), "value")
        super().__init__([self._bar, self._page])

    def show(self, result: AuditResult | None) -> None:
        """Begin with the findings."""
        self._tabs = {} if result is None else _tabs(result)
        markup.visible(self, self._tabs)
        if self._tabs:
            self._bar.options = list(self._tabs)
            self._bar.index = 0
        self._draw()

    def _draw(self) -> None:
        blocks = self._tabs.get(self._bar.value)
        self._page.value = as_html(blocks, self._spell) if blocks else ""


def _tabs(result: AuditResult) -> dict[str, list[Block]]:
    opening = result.opening()
    findings: list[Block] = [block for block in opening if isinstance(block, Card)]
    if (verdict := result.verdict) and len(result.verdicts) > 1:
        findings.insert(0, Lead(f"The groups' verdict, the worst of those below: {verdict}."))
    cautions = [block for block in opening if isinstance(block, Caution)]
    tabs: dict[str, list[Block]] = {"Findings": [*cautions, *(findings or [result.headline])]}
    tabs |= {name: [Heading(title), *blocks] for name, title, blocks in result.sections()}
    facts = [block for block in opening if isinstance(block, Facts)]
    return tabs | {"Setup": [Heading("What was audited"), *facts]}
