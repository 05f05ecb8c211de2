"""Models: the adapter that every call applies, and `train`."""
