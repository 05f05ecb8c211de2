"""Tables for a LaTeX document that loads the package booktabs."""

from collections.abc import Iterable

# pdfLaTeX stops at these, which a method's name is apt to have, as in EIDIG-∞ or "λ = 0.3".
_GREEK = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
_MATH = dict(zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ", _GREEK.split(), strict=True))
_MATH |= {"±": "pm", "∞": "infty", "≤": "leq", "≥": "geq", "≠": "neq", "≈": "approx"}
_ESCAPES = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {sign: f"$\\{name}$" for sign, name in _MATH.items()}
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
