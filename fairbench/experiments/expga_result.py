"""What `run_expga` keeps in a store."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from fairbench.core.blocks import Block, Table
from fairbench.core.result import Result
from fairbench.core.wording import percent, plural, series

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ExpGARun(Result):
    """One call of `run_expga`.

    Attributes:
        res_df, metrics: what the call returned.
        tested: every tested pair as two rows, with the features and `outcome`.
        queries: the rows that the model was asked about, LIME's included.
    """

    res_df: pd.DataFrame
    metrics: dict[str, Any]
    tested: pd.DataFrame
    queries: int

    @property
    def headline(self) -> str:
        changed = series(self.settings["protected"], "or")
        tested, found = plural(self.metrics["TSN"], "pair"), self.metrics["DSN"]
        if not found:
            return (
                f"ExpGA: none found in {tested} that differ only in {changed}. "
                "That does not show that there are none."
            )
        return (
            f"Of {tested} that ExpGA generated and that differ only in {changed}, {found:,} "
            f"({percent(self.metrics['SUR'])}) got different decisions. The percentage measures "
            "the search, not how many people are affected."
        )

    def _by_attribute(self) -> pd.DataFrame:
        counts = self.metrics["dsn_by_attr_value"]
        rows = [{"attribute": name} | counts[name] for name in self.settings["protected"]]
        return pd.DataFrame(rows)

    def detail_blocks(self) -> list[Block]:
        table = self._by_attribute()
        shown = {name: table[name].map("{:,}".format) for name in ("TSN", "DSN")}
        shown |= {"SUR": table["SUR"].map(percent), "DSS": table["DSS"].map("{:.2g} s".format)}
        return [Table("Pairs that differ in each attribute:", table.assign(**shown))]

    def draw(self, ax: "Axes") -> None:
        from fairbench.core import style

        table = self._by_attribute()
        ax.barh(table.index, table["TSN"], 0.6, color=style.GRAY, alpha=0.4, label="tested")
        ax.barh(table.index, table["DSN"], 0.6, color=style.method_color("expga"), label="found")
        ax.set_yticks(table.index, map(style.literal, table["attribute"]))
        ax.set_ylim(len(table), -1)
        ax.grid(False, axis="y")
        ax.set_xlabel("Pairs that differ in the attribute")
        ax.xaxis.set_major_formatter("{x:,.0f}")
        style.legend_above(ax)
