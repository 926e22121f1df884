# Give the data's place with --set data.path=... --set data.test_path=..., and a smaller scale with --set data.limit=N.
name: clown-queue
description: A hundred points in four orders, and all at once (open questions of Felps et al. 2020).
data: {kind: images, path: cifar10-train.parquet, test_path: cifar10-test.parquet}
split: {validation: 0.5, forget: 0.01}  # Full trains on half of the images, as in the paper
model: {kind: cnn, epochs: 25}
methods: []
attacks: []
seeds: 1
redaction: {points: 100, sequence: true, test_rows: 1000}
sweep:
  redaction.method:
    - {order: arrival}
    - {order: most_confident}
    - {order: least_confident}
    - {order: by_class}
    - {together: all}
