name: clown-audit
description: Class Clown on whole people, under attacks that it does not stop on.
data: {kind: synthetic, kl: 20.8}
split: {forget_temperature: 0.01}
model: {kind: mlp, size: large, epochs: 30}
methods:
  - {kind: class_clown, lr: 1e-3}
  - {kind: class_clown, name: with_recovery, lr: 1e-3, max_drop: 0.03}
  - retrain
attacks: [loss_mia, shadow, lira, rmia, two_model]
audit: {models: 64}
seeds: 8
