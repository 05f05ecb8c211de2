"""The library's messages, reworded for someone who typed flags rather than Python."""

import re
from dataclasses import replace

from fairbench.core.blocks import Block, Table

_PHRASES = {
    "fb.Model(model, data, classes=[...])": "--classes LABEL LABEL",
    "fb.Model(model, data, threshold=0.5)": "--threshold 0.5",
    "To train one, call fb.train(data, 'rf').": "Save the whole fitted model in the file.",
    "favorable=[a, b]": "--favorable A --favorable B",
    "protected=['sex']": "--protected sex",
    "fb.Model(model, data, threshold=...)": "--threshold",
    "ignore=[...]": "--ignore",
    "categorical=[...]": "--categorical",
    "skipfooter=": "--skipfooter ",
    "trust=True": "--trust",
    "decimal=',' or decimal='.'": "--decimal ',' or --decimal '.'",
    "sep, encoding or skiprows": "--sep, --encoding or --skiprows",
    "Name its encoding": "Name its encoding with --encoding",
    "sheet_name": "--sheet",
    "load(..., path=)": "fb.load(..., path=) in Python",
    "levels= or valid=": "fb.Dataset's levels= or valid= in Python",
    "levels=": "levels= in Python",
    "the Dataset's": "the table's",
    "the Dataset": "the table",
    "target, decisions and ignore": "--target, --decisions and --ignore",
    " (all are in .inputs and .twins)": " (--json lists more)",
    "all are in .rates": "--json lists all",
    "min_rows": "--min-rows",
} | {
    f"{name}=": f"--{name.replace('_', '-')}"
    for name in ("decisions", "favorable", "ignore", "pos_label", "target", "threshold")
}
# Quoted text is the user's own value, and is matched only to be passed over.
_PATTERN = re.compile(
    "|".join([*map(re.escape, sorted(_PHRASES, key=len, reverse=True)), r"(?<!\w)'[^']*'"])
)


def in_flags(message: str) -> str:
    """A message with flags in place of Python's keywords.

    >>> in_flags("There is no label 'target='. Name it with favorable=.")
    "There is no label 'target='. Name it with --favorable."
    """
    return _PATTERN.sub(lambda match: _PHRASES.get(match[0], match[0]), message)


def reworded(block: Block) -> Block:
    """A result's block, with its remarks or its table's title in flags."""
    if isinstance(block, Table):
        return replace(block, title=in_flags(block.title))
    return in_flags(block) if isinstance(block, str) else block
