"""Synthetic twins of a real table."""
