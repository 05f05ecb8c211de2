"""One module for each family of models. Each defines a `Reader`, listed in `reading.READERS`."""
