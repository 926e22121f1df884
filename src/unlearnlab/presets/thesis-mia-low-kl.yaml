name: thesis-mia-low-kl
description: The attack on Full and Gold, from KL 1 to 10 (Gianusso 2025, Figure 17).
data:
  kind: synthetic
  classes: 3
  kl: 20.8
  attributes:
    - {role: fixed, count: 2}
    - {role: stable, count: 2}
    - {role: standard, count: 2}
  identities:
    - {temperature: 0.01, count: 10}
    - {temperature: 1, count: 20}
    - {temperature: 5, count: 10}
  rows_per_identity: 200
  fixed_dataset: false  # the thesis fixes one data set, whose own quirks no number of seeds would average out
split: {validation: 0.1, test: 0.1, forget: 0.15, forget_temperature: 0.01}
model: {kind: mlp, size: large, epochs: 30}
methods: []
attacks: [loss_mia]
seeds: 24
sweep:
  data.kl: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
