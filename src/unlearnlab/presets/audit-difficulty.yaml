name: audit-difficulty
description: Leakage against KL, the forget set's temperature and measured entanglement.
data: {kind: synthetic, kl: 20.8, rows_per_identity: 100}
split: {forget_temperature: 0.01}
model: {kind: mlp, size: large, epochs: 30}
methods: [finetune, neggrad]
attacks: [loss_mia, lira]
audit: {models: 32}
seeds: 6
sweep:
  data.kl: [1, 20.8, 100]
  split.forget_temperature: [0.01, 5]
