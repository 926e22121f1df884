# Give the data's place with --set data.path=... --set data.test_path=...
# No setting was tuned. docs/explanation/cifar10.md says where each comes from.
name: cifar10-random-small
description: A random 10% of CIFAR-10 forgotten, with a narrow ResNet-18 on 3,000 images, for two cores.
data: {kind: images, path: cifar10-train.parquet, test_path: cifar10-test.parquet, limit: 3000}
split: {validation: 0.1, forget: 0.1, unit: row}
model:
  kind: resnet18
  width: 8
  epochs: 60
  augment: [crop, flip]
  optimizer: sgd
  lr: 0.1
  schedule: cosine
  weight_decay: 5.0e-4
  batch_size: 64
methods:
  - {kind: finetune, epochs: 10, lr: 0.01, optimizer: sgd, weight_decay: 5.0e-4, batch_size: 64}
  - kind: neggrad  # five passes over forget, with no early stop
    steps: 25
    max_drop: 1
    check_rows: 1
    lr: 1.0e-4
    optimizer: sgd
    weight_decay: 5.0e-4
    batch_size: 64
  - {kind: salun, variant: authors, share: 0.5, epochs: 10, lr: 0.013, optimizer: sgd, weight_decay: 5.0e-4, batch_size: 64}
  - kind: scrub
    variant: authors
    epochs: 3
    forget_epochs: 2
    alpha: 0.001
    gamma: 0.99
    lr: 5.0e-4
    optimizer: sgd
    weight_decay: 5.0e-4
    batch_size: 128
    forget_batch_size: 32
  - {kind: influence}
  - {kind: retrain, budget: 0.167}  # at the cost of finetune
metrics: [mia_efficacy]
attacks: [one_run, relearn]
audit: {models: 1}
seeds: 1
