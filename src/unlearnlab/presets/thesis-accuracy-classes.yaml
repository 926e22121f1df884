name: thesis-accuracy-classes
description: Accuracy against KL with 5 classes and 5 attributes (Gianusso 2025, Figure 11).
data:
  kind: synthetic
  classes: 5
  kl: 150
  attributes:
    - {name: height, role: fixed, center: 170}
    - {name: weight, role: stable, center: 65}
    - {name: score}
    - {name: grade, kind: ordinal, bins: 5}
    - {name: region, kind: categorical, values: 3}
  identities_per_class: 300
  rows_per_identity: 10
  fixed_dataset: false
model: {kind: mlp, hidden: [32, 32]}
methods: []
attacks: []
seeds: 24
sweep:
  data.kl: [1, 3, 10, 30, 150]
