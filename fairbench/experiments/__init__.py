"""Comparing methods, sweeping parameters, and keeping runs."""
