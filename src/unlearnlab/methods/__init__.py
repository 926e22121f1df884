"""Unlearning methods, one to a file. Each is its settings and an `unlearn` on the ensemble."""
