"""One module for each prover. The first whose criterion and form fit a model is used."""

from fairbench.individual.certify.provers import ensemble, linear, tree

PROVERS = [linear.PROVER, tree.PROVER, ensemble.PROVER]
