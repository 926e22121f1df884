name: thesis-scatter-kl
description: Three classes with no identities, at KL 3 and 50 (Gianusso 2025, Figures 13 and 14).
data:
  kind: synthetic
  classes: 3
  kl: 50
  attributes: [{count: 3}]
  rows_per_class: 500
  fixed_dataset: false
model: {kind: mlp, hidden: [32, 32]}
methods: []
attacks: []
seeds: 24
sweep:
  data.kl: [3, 50]
