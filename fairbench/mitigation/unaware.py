"""Unawareness: the same learner, fitted without the protected columns."""

from dataclasses import dataclass, replace

from fairbench.mitigation.draft import Draft, FitChange, Job
from fairbench.mitigation.mask import commonest_protected, nothing_to_hide


@dataclass(frozen=True, kw_only=True)
class Unaware(FitChange):
    """Refit without the protected columns. Nobody flips afterwards, but proxies remain."""

    name = "unaware"

    def changed(self, draft: Draft, job: Job) -> Draft:
        assert draft.learner is not None
        if note := nothing_to_hide(draft.model, job.data):
            return draft.noting(note)
        return replace(draft, learner=draft.learner.without(commonest_protected(job.data)))
