"""Reporting: `audit`, which gathers the other results."""
