"""`run_expga`: ExpGA behind one call that trains the model too, and counts in pairs."""
