# Give the data's place with --set data.path=... --set data.test_path=..., and a smaller scale with --set data.limit=N.
name: clown-efficacy
description: The model before redaction, after it and retrained, under independent attacks (Felps et al. 2020, Figure 5).
data: {kind: images, path: cifar10-train.parquet, test_path: cifar10-test.parquet}
split: {validation: 0.5, forget: 0.01}  # Full trains on half of the images, as in the paper
model: {kind: cnn, epochs: 25}
methods: []
attacks: []
seeds: 1
redaction: {points: 1000, choose: vulnerable, remove: true, attacks: 100, test_rows: 1000}
