"""Individual discrimination: `flips`, and `search` with its engine and methods."""
