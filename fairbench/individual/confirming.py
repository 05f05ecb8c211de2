"""Whether found pairs, or the lack of any, can be taken as they stand.

A model that answers at random seems to discriminate everywhere. So unless it is known to be
deterministic, it is asked again about some of its pairs.
"""

from typing import Any

from fairbench.individual.base_oracle import BaseOracle
from fairbench.individual.domain import Domain, selected
from fairbench.individual.table_domain import TableDomain
from fairbench.models import confirmation
from fairbench.models.adapter import Model
from fairbench.models.confirmation import PAIRS, confirm_pairs, spread
from fairbench.tables.dataset import Dataset

_TRIED_ROWS = 512  # twins included


def confirm_finds(domain: Domain, finds: Any) -> None:
    """Refuse a model that does not repeat its labels for these finds and their twins."""
    confirm_pairs(domain.model, *domain.frames(finds), finds.label, finds.twin_label)


def confirm(oracle: BaseOracle[Domain]) -> None:
    """Ask again about finds from across a search, once, and as far as its budget allows."""
    domain, ledger = oracle.domain, oracle.ledger
    ledger.confirmed |= domain.model.random  # each pair was, as it was found
    if ledger.confirmed or not ledger.found or domain.model.deterministic:
        return
    cost = 2 * domain.cost() // domain.group_size
    if count := int(min(PAIRS, ledger.found, ledger.left[1] / cost)):
        confirm_finds(domain, selected(ledger.finds, spread(ledger.found, count)))
        ledger.queries += cost * count
        ledger.confirmed = True


def check_steady(model: Model, data: Dataset) -> None:
    """Refuse a model that answers at random, before work that has no count of its queries.

    Some of the table's rows are judged, and the pairs among them are asked about again too.
    """
    if model.deterministic:
        return
    domain = TableDomain(model, data.space)
    rows = spread(len(data), max(_TRIED_ROWS // domain.group_size, 1))
    verdicts = domain.judge(data.space.encode(data.frame.take(rows)))
    if verdicts.hit.any():
        confirm_finds(domain, selected(verdicts.finds, slice(PAIRS)))
    confirmation.check_steady(model, data)


def remarks(oracle: BaseOracle[Domain], *, on_proxies: bool = False) -> tuple[str, ...]:
    """The doubts about the model, and what the count of pairs does not show.

    Args:
        on_proxies: whether to warn that finding nothing rules out no proxy.
    """
    ledger, model = oracle.ledger, oracle.domain.model
    if ledger.found and not (ledger.confirmed or model.deterministic or model.random):
        return (
            *model.notes,
            "The call ended with no room to ask about these pairs again, which would have exposed "
            "a model that answers at random.",
        )
    if on_proxies and ledger.tests and not ledger.found:
        return (
            *model.notes,
            "Twins cannot reveal discrimination through proxies; compare the groups' rates for "
            "that.",
        )
    return model.notes
