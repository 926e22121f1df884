"""The perceptrons' native kernel. `c/` holds its sources, and docs/kernel.md describes it."""
