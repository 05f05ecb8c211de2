"""Individual discrimination: `flips`, `search` with its engine and methods, and `certify`."""
