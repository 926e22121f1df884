name: thesis-accuracy-attributes
description: Accuracy against KL with 5 classes and 15 attributes (Gianusso 2025, Figure 12).
data:
  kind: synthetic
  classes: 5
  kl: 150
  attributes:
    - {name: height, role: fixed, center: 170}
    - {name: weight, role: stable, center: 65}
    - {name: score, count: 3}
    # The thesis gives two sizes for each five discrete attributes. The last four take the second.
    - {name: level, kind: ordinal, bins: 7}
    - {name: grade, kind: ordinal, bins: 5, count: 4}
    - {name: sector, kind: categorical, values: 5}
    - {name: region, kind: categorical, values: 3, count: 4}
  identities_per_class: 600
  rows_per_identity: 5
  fixed_dataset: false
model: {kind: mlp, hidden: [32, 32]}
methods: []
attacks: []
seeds: 24
sweep:
  data.kl: [1, 3, 10, 30, 150]
