"""Where one group's rate comes from, in words and numbers."""

from fairbench.core.wording import percent, plural
from fairbench.group.populations import POPULATIONS
from fairbench.group.result import GroupResult
from fairbench.group.task import EXACT
from fairbench.tables.groups import group_names


def derivation(result: GroupResult, position: int) -> dict[str, str]:
    """The steps to the rate of the group at `position` of `result.rates`, each under its name."""
    row, population = result.rates.iloc[position], result.settings["population"]
    steps = {}
    if not result.is_counted:
        steps["Population"] = POPULATIONS[population].formula
        rule = f"the sum of P(x) over all people x who get the {result.decision}"
        if position in result.formulas:
            rule = "the probability that the formula below is satisfied"
        steps["Rate"] = f"{rule}: {_value(result, row['rate'], row['lower'], row['upper'])}"
    favored, rows = int(row["favored"]), int(row["rows"])
    got = f"with the {result.decision}" if result.assumes_favorable else "favored"
    steps["Counted"] = (
        f"{favored:,} {got} / {plural(rows, 'row')} = {percent(row['counted'])}, with a 95% "
        f"interval from {percent(row['counted_lower'])} to {percent(row['counted_upper'])}"
    )
    rates = result.compared["rate"].dropna()
    if len(rates) > 1 and result.disparate_impact >= 0 and not result.has_wide_bounds:
        ends = rates.iloc[[rates.argmin(), rates.argmax()]]
        least, most = map("{:.4f} ({})".format, ends, group_names(ends.index))
        sign = "=" if result.guarantee == "exact" else "≈"
        steps["Disparate impact"] = f"{least} / {most} {sign} {result.disparate_impact:.3f}"
    return steps


def _value(result: GroupResult, rate: float, lower: float, upper: float) -> str:
    if not lower <= upper:
        return "not computed, since this method finds only the two extreme groups"
    span = f"from {percent(lower)} to {percent(upper)}"
    if result.guarantee == "estimated":
        return f"estimated from a sample at {span.removeprefix('from ')}"
    value = percent(rate) if upper - lower <= EXACT else span
    if result.guarantee == "none":
        return f"{value} for the model's coarse copy"
    return f"{value}, {'exact' if upper - lower <= EXACT else 'proven'}"
