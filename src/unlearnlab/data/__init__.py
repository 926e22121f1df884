"""Reading tables, splitting them by identity, and encoding them for a model."""
