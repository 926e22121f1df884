"""A study: its file, its cells, and the plan of the artifacts that it needs."""
