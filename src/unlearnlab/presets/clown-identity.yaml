name: clown-identity
description: Five people's rows one by one, person by person, and all at once (an open question of Felps et al. 2020).
data: {kind: synthetic, kl: 20.8, rows_per_identity: 50}
split: {forget_temperature: 0.01}
model: {kind: mlp, size: large, epochs: 30}
methods:
  - {kind: class_clown, name: by_point, together: point, lr: 1e-3}
  - {kind: class_clown, name: by_identity, together: identity, lr: 1e-3}
  - {kind: class_clown, name: all_at_once, together: all, lr: 1e-3}
attacks: [loss_mia, shadow]
seeds: 12
