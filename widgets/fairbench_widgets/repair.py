"""The Repair widget."""

from functools import partial
from typing import Any

from fairbench.core.blocks import Lead
from fairbench.core.errors import InputError, briefly
from fairbench.mitigation.auto import REPAIRS
from fairbench.mitigation.measures import GAP, NAMES, VERDICTS, shown
from fairbench.mitigation.methods import chain_of
from fairbench.mitigation.plots import draw_changes
from fairbench.mitigation.repair import repair
from fairbench.mitigation.result import RepairResult
from fairbench.tables.dataset import Dataset, Names, check_dataset
from fairbench_widgets import charts, markup
from fairbench_widgets.arguments import Arguments
from fairbench_widgets.calls import Call, Given
from fairbench_widgets.frontier import Candidate, FrontierView
from fairbench_widgets.method_form import MethodForm
from fairbench_widgets.panel import Panel
from fairbench_widgets.subject_form import SubjectForm
from fairbench_widgets.views import HtmlView, ResultView, Tabs

_OFFERED = {"max_seconds": (30, 120, 600)}
_CANDIDATE = "Candidate"
_FIGURES = (GAP, "equalized_odds_difference", "flip_ratio", "auc", "favorable_rate")


class Repair(Panel[RepairResult]):
    """`fb.repair` with controls: the frontier of gap against AUC, and the model before and after.

    The arguments are the controls' first values. A click on a candidate's point makes that the
    `.result`.

    Args:
        model: a kind of model, which is trained on a split of the table; or your own model.
        data: a bundled table's name or a Dataset; for your own model, its training rows.
        holdout: for your own model, the rows to judge the repair on.
        protected: the columns to tick, in place of the table's own.
        method, min_rows, max_seconds, seed: as in `fb.repair`.

    Example:
        >>> print(Repair("lr", "german", "reweighing").code)
        import fairbench as fb
        <BLANKLINE>
        train, test = fb.load("german").split()
        model = fb.train(train, "lr")
        result = fb.repair(model, train, "reweighing", holdout=test, stand_in=True)
    """

    @briefly()
    def __init__(
        self,
        model: Any = "lr",
        data: str | Dataset = "adult",
        method: Any = "auto",
        *,
        holdout: Dataset | None = None,
        protected: Names = None,
        min_rows: int | None = None,
        max_seconds: float | None = None,
        seed: int = 0,
    ) -> None:
        self._arguments = Arguments(
            repair, offered=_OFFERED, max_seconds=max_seconds, min_rows=min_rows, seed=seed
        )
        chain_of(method, REPAIRS)
        if isinstance(model, str) != (holdout is None):
            raise InputError(
                "Pass your own model with its training rows and others, as in "
                "Repair(model, train, holdout=test); or a kind of model and no holdout."
            )
        if holdout is not None:
            check_dataset(holdout)
        self._holdout = holdout
        self._method = MethodForm("repair", method, REPAIRS)
        self._subject = SubjectForm(model, data, protected)
        self._candidate = Candidate()
        controls = {
            "Data": self._subject.table,
            "Model": self._subject.kind,
            "Repair": self._method.dropdown,
            **self._arguments.labeled(),
            "Protected": self._subject.protected,
            **self._subject.favorable_control(),
            "Settings": self._method.settings,
        }
        for control in controls.values():  # a pick belongs to one search
            control.observe(lambda _: self._candidate.among(()), "value")
        controls[_CANDIDATE] = self._candidate
        tabs: dict[str, ResultView] = {
            "Frontier": FrontierView(self._pick),
            "Before and after": HtmlView(_changes),
            "Details": self._blocks_view(RepairResult.detail_blocks),
        }
        self._tabs = Tabs(tabs, self._guarded)
        finding = self._blocks_view(lambda result: [Lead(result.headline)])
        notes = self._blocks_view(lambda result: result.notes)
        views: list[ResultView] = [HtmlView(_figures), finding, self._tabs, notes]
        about = "a model, and check both kinds of fairness again"
        super().__init__("Repair", about, controls, views)

    def _call(self) -> Call:
        self._subject.check_favorable()
        model, holdout, training = self._subject.calls()
        keywords = self._arguments.keywords() | ({} if training is None else {"stand_in": True})
        if training is None:
            assert self._holdout is not None
            given = Given(self._holdout, "holdout")
            training, holdout = holdout, self._subject.with_roles(given, self._holdout)
        call = Call("fb.repair", model, training, self._method.call(), holdout=holdout, **keywords)
        if self._candidate.value is None:
            return call
        if self._is_searched():
            call = call.run_as(lambda *_, result=self.result, **__: result)
        return call.named("search").method("pick", self._candidate.value)

    def _is_searched(self) -> bool:
        """Whether the result on screen has the candidates for the present settings."""
        if self._record is None or self.result is None or self.result.candidates is None:
            return False
        return self._record.settings | {_CANDIDATE: ""} == self.settings | {_CANDIDATE: ""}

    def _pick(self, name: str) -> None:
        if not self._busy.locked():
            self._revert()
            self.settings = {_CANDIDATE: name}
            self._click_run(self._run_button)

    def _saved(self, result: RepairResult) -> list[Any]:
        return [Lead(result.headline), result.plot(), result.detail_blocks()[0], *result.notes]

    def _show(self, result: RepairResult | None) -> None:
        if result is not None:
            first = [] if result.candidates is None else ["Frontier"]
            self._tabs.offer([*first, "Before and after", "Details"], next(iter(first), None))
        if result is not None and result.candidates is not None and self._is_searched():
            self._candidate.among(result.candidates.index)
        super()._show(result)


def _figures(result: RepairResult) -> str:
    values, verdicts = {}, {}
    for name in dict.fromkeys([*_FIGURES, *result.worse]):
        verdict = result.changes.loc[name, "verdict"]
        label = f"{NAMES[name].removeprefix('the ')}\n{VERDICTS.get(verdict, '')}"
        values[label] = " → ".join(shown(name, value) for value in result.comparison[name])
        verdicts[label] = verdict
    return markup.html("figures", values, verdicts)


def _changes(result: RepairResult) -> str:
    draw = partial(draw_changes, comparison=result.comparison, changes=result.changes)
    return charts.chart([draw], "Each measure before and after", 3.6)
