# Give the data's place with --set data.path=... --set data.test_path=..., and a smaller scale with --set data.limit=N.
name: clown-sequence
description: Twenty redactions in sequence, with and without recovery (Felps et al. 2020, Figure 7).
data: {kind: images, path: cifar10-train.parquet, test_path: cifar10-test.parquet}
split: {validation: 0.5, forget: 0.01}  # Full trains on half of the images, as in the paper
model: {kind: cnn, epochs: 25}
methods: []
attacks: []
seeds: 1
redaction: {points: 20, sequence: true}
sweep:
  redaction.method:
    - {rechecks: 0}
    - {}
    - {max_drop: 0.01}
    - {max_drop: 0.01, recover_on: new}
