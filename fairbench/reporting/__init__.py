"""Reporting: `audit`, which gathers the other results, its explanations, and its page."""
