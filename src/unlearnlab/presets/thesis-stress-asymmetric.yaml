name: thesis-stress-asymmetric
description: A symmetric KL matrix beside a very asymmetric one (Gianusso 2025, section 3).
data:
  kind: synthetic
  classes: 3
  kl: [[0, 4, 6], [150, 0, 5], [300, 60, 0]]
  attributes: [{count: 6}]
  rows_per_class: 500
  fixed_dataset: false
model: {kind: mlp, hidden: [32, 32]}
methods: []
attacks: []
seeds: 24
sweep:
  data.kl: [20.8, [[0, 4, 6], [150, 0, 5], [300, 60, 0]]]
