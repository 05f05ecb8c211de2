"""The table of repairs, and running several in a row."""

from itertools import takewhile
from typing import Any

from fairbench.core.errors import InputError, listing, show
from fairbench.core.messages import Parameter
from fairbench.core.settings import chosen
from fairbench.core.wording import series
from fairbench.mitigation.draft import Draft, FitChange, Job, RepairMethod
from fairbench.mitigation.group_thresholds import GroupThresholds
from fairbench.mitigation.learner import REFIT, is_cut_regressor
from fairbench.mitigation.mask import Mask
from fairbench.mitigation.offset import Offset
from fairbench.mitigation.optimized import Optimized
from fairbench.mitigation.reductions import Reductions
from fairbench.mitigation.retrain import Retrain
from fairbench.mitigation.reweighing import Reweighing
from fairbench.mitigation.unaware import Unaware

Chain = tuple[RepairMethod, ...]

METHODS: dict[str, type[RepairMethod]] = {
    kind.name: kind
    for kind in (Retrain, Reweighing, Optimized, Unaware, Reductions, GroupThresholds, Offset, Mask)
}


def chain_of(method: Any, known: dict[str, type[RepairMethod]] = METHODS) -> Chain:
    """The repairs for a name, a settings object, or a list of those."""
    steps: list[RepairMethod] = []
    for each in method if isinstance(method, list | tuple) else [method]:
        step = chosen("repair", each, known)
        if not isinstance(step, RepairMethod) or not isinstance(step, tuple(known.values())):
            raise InputError(
                f"A repair is one of {listing(known)} or its settings object, not {show(each)}. "
                "To retrain on a search method's finds, pass ",
                Parameter("search", python="fb.Retrain(search=...)"),
                ".",
            )
        undone = [earlier for earlier in steps if earlier.undone_by_refit]
        if step.refits and undone:
            raise InputError(
                f"{show(step.name)} refits the model, which would undo {show(undone[0].name)}. "
                "Put it earlier in the list, or leave one of them out."
            )
        steps.append(step)
    if not steps:
        raise InputError("The list of repairs is empty. Name one, or pass 'auto'.")
    return tuple(steps)


def check_chain(chain: Chain, draft: Draft) -> None:
    """Refuse repairs that this model or table does not allow."""
    for step in chain:
        if step.refits and draft.learner is None:
            others = (show(name) for name, kind in METHODS.items() if not kind.refits)
            is_regressor = is_cut_regressor(draft.model, draft.data)
            raise InputError(
                f"{show(step.name)} fits the model again, and {draft.model.name} cannot "
                "be refitted as a scikit-learn classifier can. ",
                *(["Use"] if is_regressor else ["Pass your own training as ", REFIT, ", or use"]),
                f" {series(others, 'or')}, which need no refit.",
            )
        if step.two_labels and len(draft.data.classes) != 2:
            raise InputError(
                f"{show(step.name)} takes two labels, and the target has "
                f"{listing(draft.data.classes)}. Use 'reweighing', 'group_thresholds' or 'offset', "
                "or merge the labels into two."
            )
        step.check(draft.data)


def name_of(chain: Chain) -> str:
    """A chain for reading."""
    return " + ".join(step.title for step in chain)


def apply(chain: Chain, draft: Draft, job: Job) -> Draft:
    """The draft after each repair in turn; if the run ends early, the last that was finished."""
    with job.run.until_stopped():
        while chain and not job.run.stopped_by:
            job.run.check()
            changes: list[Any] = list(takewhile(lambda step: isinstance(step, FitChange), chain))
            first, *following = changes or chain[:1]
            draft, chain = first(draft, job, *following), chain[1 + len(following) :]
    return draft
