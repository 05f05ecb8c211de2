"""Whether a refit with no repair gives the model back. If not, a repair would get the blame."""

from fairbench.core.errors import InputError
from fairbench.core.wording import percent
from fairbench.group.ranking import auc
from fairbench.mitigation.draft import Draft, Job
from fairbench.mitigation.learner import REFIT, Learner
from fairbench.mitigation.repaired import Scorer
from fairbench.mitigation.rows import folds, last_of_their_kind
from fairbench.models.adapter import Model

_FEW = 0.01  # a difference in the share of decisions, or in AUC, that is always allowed


def check_plain_refit(draft: Draft, job: Job) -> list[str]:
    """Refuse a learner whose plain refit is further from the model than chance explains.

    Chance is measured by up to three more refits, each on two thirds of the rows in another order,
    and with another seed if the model leaves that open.

    Returns:
        A note on a difference that is allowed: by chance, or under the user's own training.
    """
    learner, data, features = draft.learner, job.data, job.data.features
    if learner is None or not draft.is_unrepaired:
        return []
    plain = job.fit(learner, data)
    decided = plain.predict(features).astype(object)

    def differing(model: Model) -> float:
        return float((model.predict(features).astype(object) != decided).mean())

    def ranking(model: Model) -> float:
        return auc(Scorer.of(model, data)(features)[0], job.y_true)

    share, lost = differing(draft.model), ranking(draft.model) - ranking(plain)
    if not share and lost <= _FEW:
        return []
    finding = f"A refit with no repair decides {percent(share)} of data otherwise than the model"
    if lost > _FEW / 10:
        finding += f", and loses {lost:.3f} of AUC there"
    if learner.refit is None and max(share, lost) > _FEW:
        fold = folds(job.y_true, 3, job.rng())
        for number in range(3):
            kept, reseeded = fold != number, Learner.of(draft.model, job.seed ^ (number + 1))
            part = data.with_rows(kept | last_of_their_kind(data, kept))
            part.frame = part.frame.sample(frac=1, random_state=job.seed)
            other = job.fit(reseeded or learner, part)
            chance = abs(ranking(other) - ranking(plain))
            if share <= _FEW + 2 * differing(other) and lost <= _FEW + chance:
                break
        else:
            raise InputError(
                f"{finding}. So it was fitted on other rows, or with arguments that it does not "
                "record, such as sample_weight. Pass its training rows as data, and your own "
                "training as ",
                REFIT,
                ".",
            )
    accuracy = percent(job.accuracy(plain))
    return [f"{finding}. Its held-out accuracy is {accuracy}; that change is not the repair's."]
