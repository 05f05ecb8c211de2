"""One module for each prover. The first whose criterion and form fit a model is used."""

from fairbench.individual.certify.prover import Prover
from fairbench.individual.certify.provers import ensemble, linear, network, tree
from fairbench.individual.table_domain import TableDomain
from fairbench.models.structure import Form, Unreadable, read_structure

PROVERS = [linear.PROVER, tree.PROVER, ensemble.PROVER, network.PROVER]


def choose_prover(domain: TableDomain) -> tuple[Prover, Form]:
    """The first prover that fits, and the model in its form. Raises `Unreadable`."""
    provers = [prover for prover in PROVERS if isinstance(domain.criterion, prover.criterion)]
    if not provers:
        raise Unreadable("no prover covers this notion of discrimination")
    forms = [prover.form for prover in provers]
    structure = read_structure(domain.model, domain.space.columns, forms=forms)
    return provers[forms.index(type(structure))], structure
