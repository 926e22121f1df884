# Give the data's place with --set data.path=... --set data.test_path=...
# No setting was tuned. docs/explanation/cifar10.md says where each comes from. This size has never been run.
name: cifar10-class
description: One class of CIFAR-10 forgotten, with ResNet-18 at the size of Jia et al. (2023) and Fan et al. (2024), for a GPU.
data: {kind: images, path: cifar10-train.parquet, test_path: cifar10-test.parquet}
split: {validation: 0.1, forget_classes: [0]}  # airplane
model:
  kind: resnet18
  epochs: 182
  augment: [crop, flip]
  optimizer: sgd
  lr: 0.1
  schedule: cosine
  weight_decay: 5.0e-4
  batch_size: 256
methods:
  - {kind: finetune, epochs: 10, lr: 0.01, optimizer: sgd, weight_decay: 5.0e-4, batch_size: 256}
  - kind: neggrad  # five passes over forget, with no early stop
    steps: 90
    max_drop: 1
    check_rows: 1
    lr: 1.0e-4
    optimizer: sgd
    weight_decay: 5.0e-4
    batch_size: 256
  - {kind: salun, variant: authors, share: 0.5, epochs: 10, lr: 0.013, optimizer: sgd, weight_decay: 5.0e-4, batch_size: 256}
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
  - {kind: boundary}
  - {kind: unsir}
  - {kind: retrain, budget: 0.055}  # at the cost of finetune
metrics: [mia_efficacy, accuracy_class]
attacks: []
seeds: 10
