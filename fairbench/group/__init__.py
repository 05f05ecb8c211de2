"""Group fairness: `verify`, its populations and its metrics."""
