name: own-method
description: A plain PyTorch function beside finetune, tuned and audited on the same terms.
data: {kind: synthetic, kl: 20.8}
split: {forget_temperature: 0.01}
methods:
  - {kind: finetune}
  - kind: custom
    name: noisy_finetune
    function: noisy_finetune.py:unlearn
    ranges:
      shrink: {low: 0.0, high: 0.8}
      lr: {low: 1e-3, high: 3e-2, log: true}
tune: {trials: 8, max_cost: 0.25}
audit: {models: 32}
seeds: 6
