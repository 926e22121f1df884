"""Prints this machine's name and its number of GPUs, so that a long-lived process need not hold torch."""

import torch

from unlearnlab.stages.machine import Machine

if __name__ == "__main__":
    print(Machine.here().name, torch.cuda.device_count() if torch.cuda.is_available() else 0)
