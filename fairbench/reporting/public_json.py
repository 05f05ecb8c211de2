"""An audit's JSON without examples. A part keeps its figures, and loses whatever is not listed."""

from typing import Any

from fairbench.reporting.parts import AuditParts
from fairbench.reporting.redaction import Redaction

# The fields of the parts that are more than a number, and yet hold nothing about one person.
_PUBLIC = {"guarantee", "stopped_by", "settings", "data_hash", "versions", "verdict", "undefined"}
_PUBLIC |= {"disparate_impact_bounds", "interval", "history", "method", "caveat", "added"}
_PUBLIC |= {"contributions", "gap_bounds", "matching", "population"}
_RESULTS = ["groups", "scores", "network", "flips", "decision_flips", "search"]
_RESULTS += ["certificate", "pooled"]
_SENTENCES = ("headline", "reason", "uncovered")  # of a certificate
_SIZES = {"rates": "rows", "subgroups": "rows", "by_group": "tests"}  # tables of groups
_SIZES |= {"rejection_subgroups": "rows", "scores": "rows", "calibration": "rows"}
_SIZES |= {"controlled": "matched", "means": "rows", "gaps": "rows"}
_OF_TRUE_VALUES = ("true_mean", "error", "absolute_error", "rmse")


def without_people(
    whole: dict[str, Any], audit: AuditParts, redaction: Redaction
) -> dict[str, Any]:
    """`whole` is the audit's `to_dict` with examples. Every key stays."""
    values: dict[str, Any] = whole | {"explanation": None, "plausible": {}}
    for name in _RESULTS:
        if whole[name] is not None:
            values[name] = _part(whole[name], redaction)
    for name in ("groups", "network"):
        if whole[name] is not None:
            values[name] |= _of_groups(whole[name], getattr(audit, name), redaction)
    if audit.scores is not None and not redaction.named(audit.scores.gaps["rows"]).all():
        values["scores"] |= {"headline": None, "mean_gap": None}
    for row in values["scores"]["means"] if whole["scores"] else ():
        if not redaction.named(row.get("labeled", row["rows"])):
            row |= {name: None for name in row if name.startswith(_OF_TRUE_VALUES)}
    if whole["causes"] is not None:
        values["causes"] = {name: _part(gap, redaction) for name, gap in whole["causes"].items()}
    for part in (name for name in ("certificate", "pooled") if whole[name] is not None):
        proof = redaction.certificate(getattr(audit, part))
        values[part] |= {name: str(getattr(proof, name)) for name in _SENTENCES}
    values["notes"] = [str(redaction.text(note)) for note in whole["notes"]]
    values["reasons"] = {part: str(redaction.text(why)) for part, why in whole["reasons"].items()}
    tried = whole["settings"].get("tried", {})
    values["settings"] = whole["settings"] | {
        "tried": {name: str(redaction.text(levels, "")) for name, levels in tried.items()}
    }
    for combination in values["implausible"] or ():
        combination["seen"] = (
            None if combination["seen"] < redaction.least_rows else combination["seen"]
        )
    return values


def _part(whole: dict[str, Any], redaction: Redaction) -> dict[str, Any]:
    def kept(name: str, value: Any) -> Any:
        if name in _SIZES and value is not None:
            return [row for row in value if redaction.named(row[_SIZES[name]])]
        if name == "notes":
            return [str(redaction.text(note)) for note in value]
        if name == "space":
            return [column | {"values": None} for column in value]
        if name in _PUBLIC or name == "headline" or isinstance(value, int | float | None):
            return value
        return type(value)()

    return {name: kept(name, value) for name, value in whole.items()}


def _of_groups(whole: dict[str, Any], groups: Any, redaction: Redaction) -> dict[str, Any]:
    """The fields that name a group, where those that they can name are large enough."""
    named = [row["rows"] >= redaction.least_rows for row in whole["rates"]]
    names = ["most_favored", "least_favored", "headline", "reason"]
    sizes = [*groups.compared["rows"], *(row["rows"] for row in whole["subgroups"])]
    is_safe = min(sizes, default=redaction.least_rows) >= redaction.least_rows
    values = {name: whole[name] if is_safe else None for name in names}
    values["reference"] = whole["reference"] if any(named) else None  # the largest group
    for row in whole["scores"] or ():
        if row["matched"] < redaction.least_rows:
            row |= {name: None for name in row if name.startswith("calibration_gap")}
    if whole["class_rates"] is not None:
        rows = zip(whole["class_rates"], named, strict=True)
        values["class_rates"] = [row for row, is_named in rows if is_named]
    return values
