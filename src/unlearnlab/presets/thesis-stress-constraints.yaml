name: thesis-stress-constraints
description: Constraints that allow a KL of 0.5 where 8 is asked for, at three weights (Gianusso 2025, section 3).
data:
  kind: synthetic
  classes: 2
  kl: 8
  attributes: [{name: x}]
  constraints:
    weight: 1
    means: [{column: x, label: 0, value: 0}, {column: x, label: 1, value: 1}]
    covariances: [{columns: [x, x], value: 1}]
  rows_per_class: 500
model: {kind: mlp, hidden: [32, 32]}
methods: []
attacks: []
seeds: 24
sweep:
  data.constraints.weight: [0.01, 1, 100, 10000]
