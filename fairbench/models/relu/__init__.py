"""Proven bounds on the probability of an event about a ReLU network, for independent columns.

`branching` splits the inputs into boxes. In each box, `relaxation` bounds the outputs by linear
forms, `events` says which forms must be positive for the event, and `counting` how often they are.
Importing any of them loads torch and numba.
"""
