name: thesis-scatter-temperature
description: Ten identities at temperature 5 and at 0.01 (Gianusso 2025, Figures 15 and 16).
data:
  kind: synthetic
  classes: 3
  kl: 50
  attributes: [{name: fixed, role: fixed}, {name: stable, role: stable}, {name: standard}]
  identities: [{temperature: 5, count: 10}]
  rows_per_identity: 100
  fixed_dataset: false
model: {kind: mlp, hidden: [32, 32]}
methods: []
attacks: []
seeds: 24
sweep:
  data.identities.0.temperature: [5, 0.01]
