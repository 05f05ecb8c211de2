"""The record of a repair as a page: what was tried, what was chosen, and why."""

import os
from typing import Any

from fairbench.core import style
from fairbench.core.blocks import Block, Facts, Lead, PageTable, Section, Table
from fairbench.core.errors import show
from fairbench.core.page import write_page
from fairbench.core.wording import series, words
from fairbench.mitigation import plots, tables
from fairbench.mitigation.measures import FAIRNESS, UNCHANGED
from fairbench.models.provenance import provenance_facts

_WITHHELD = "A note is left out here, since it may quote a row."


def write_record(path: str | os.PathLike[str], result: Any) -> None:
    """Write a `RepairResult`. The page quotes no row, and names no group of very few people."""
    # A result that the first release stored does not say which of its notes quote a cell.
    settings, redacted = result.settings, result.redacted or {}
    notes = [redacted.get(note, _WITHHELD) for note in result.notes]
    subject = words(settings["model"])
    if "protected" in settings:
        subject += f", by {series(settings['protected'])}"
    sections = [Section("Check", "What changed on the held-out rows?", result.check_blocks())]
    figures = {"Check": style.as_svg(style.drawn(result.draw), "Each measure before and after")}
    if result.candidates is not None:
        blocks = [notes.pop(0), *tables.candidates_blocks(result.candidates, whole=True)]
        sections.append(Section("Search", "Which alternatives were tried?", blocks))
        figure = plots.frontier(result.candidates, named=False)
        figures["Search"] = style.as_svg(figure, "Each candidate's gap against its AUC")
    if result.rounds is not None:
        blocks = [tables.rounds_table(result.rounds)]
        sections.append(Section("Rounds", "What did retraining remove?", blocks))
    if result.proxies is not None:
        blocks = [tables.proxies_block(result.proxies)]
        sections.append(Section("Proxies", "Which columns stand in for the group?", blocks))
    if notes:
        sections.append(Section("Notes", "Notes", list(notes)))
    write_page(
        path,
        result,
        title="Repair",
        subject=subject,
        badge=_badge(result),
        opening=[Lead(result.headline), _facts(result)],
        sections=[each._replace(blocks=list(map(_wrapping, each.blocks))) for each in sections],
        figures=figures,
    )


def _badge(result: Any) -> tuple[str, str, str]:
    verdicts = result.changes["verdict"]
    if result.method == UNCHANGED:
        return "Unchanged", "the original model stays", "open"
    if not (verdicts[verdicts.index.isin(FAIRNESS)] == "better").any():
        return "No clear gain", "on the held-out rows", "bad" if result.worse else "open"
    if verdicts.isin(["worse", "moved"]).any():
        return "A trade-off", "on the held-out rows", "open"
    return "Improved", "on the held-out rows", "good"


def _facts(result: Any) -> Facts:
    def asked(step: dict[str, Any]) -> str:
        stated = (f"{k}={show(v)}" for k, v in step.items() if k != "name" and v is not None)
        return f"{step['name']}({', '.join(stated)})".removesuffix("()")

    settings = result.settings
    facts = [("Asked for", " + ".join(map(asked, settings["method"]))), ("Applied", result.method)]
    if "threshold" in result.details:
        facts.append(("Threshold", f"{result.details['threshold']:.4f}, the same for everybody"))
    if "favorable" in settings:
        facts.append(
            ("Favorable", f"{words(settings['favorable'])}, in {words(settings['target'])}")
        )
    facts += provenance_facts(settings)
    if file := settings.get("holdout_file"):
        facts += [("Holdout file", file["name"]), ("SHA-256", file["sha256"])]
    return Facts([*facts, ("Holdout fingerprint", settings["holdout_hash"])])


def _wrapping(block: Block) -> Block:
    return PageTable(block.title, block.frame) if type(block) is Table else block
