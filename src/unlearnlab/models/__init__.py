"""Networks, the ensemble that stacks them, and its one training loop."""
