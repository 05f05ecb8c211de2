"""Repairs, one a file, and the check of both kinds of fairness that follows each."""
