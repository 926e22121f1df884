"""The perceptrons' native kernel. `c/` holds its sources, and docs/explanation/kernel.md describes it."""
