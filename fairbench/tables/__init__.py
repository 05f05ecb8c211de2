"""Tables: Dataset, Space, file reading and the bundled data."""
