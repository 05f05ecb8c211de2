"""Tables for a LaTeX document that loads the package booktabs."""

from collections.abc import Iterable

_ESCAPES = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
    | {"[": "{[}", "*": "{*}"}  # which the \\ of the row before would read as its options
)


def escaped(text: str) -> str:
    """LaTeX that prints the text as it is."""
    return "".join(sign if sign.isprintable() else " " for sign in text).translate(_ESCAPES)


def tabular(
    alignment: str,
    header: Iterable[str],
    rows: Iterable[Iterable[str]],
    notes: Iterable[str] = (),
    ems: float = 0,
) -> str:
    """A `tabular` of cells and footnotes that are LaTeX already, with a letter for each column.

    An empty row is a rule. The notes are `ems` wide; wider than the table, they would stretch it.
    """
    top, *body = (" & ".join(row) + r" \\" if row else r"\midrule" for row in [header, *rows])
    across = rf"\multicolumn{{{len(alignment)}}}{{p{{{ems:.0f}em}}}}"
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", top, r"\midrule", *body]
    lines += [r"\bottomrule", *(rf"{across}{{\footnotesize {note}}} \\" for note in notes)]
    return "\n".join([*lines, r"\end{tabular}", ""])
