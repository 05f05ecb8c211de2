"""The three ways in which `provers.ensemble` counts on a sum of trees.

A *kind* is a set of one column's levels that no split tells apart, and a *box* has some kinds of
each column. A *variant* is a combination of the protected columns' kinds.

- `branching` splits boxes until their score `ranges` settle them, or their `cells` are few enough
  for `scoring`.
- `pairing` writes the trees as `terms`, deals the columns into two `sides`, and bounds every pair
  of a box on one side and a box on the other.
- `moments` splits boxes too, and bounds each by the mean and the variance of its terms.
"""
