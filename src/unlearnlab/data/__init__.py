"""Reading tables and images, splitting them by identity, and encoding them for a model."""
