name: own-model
description: A module with BatchNorm and dropout, in place of the built-in perceptron.
data: {kind: synthetic, kl: 20.8, rows_per_identity: 50}
split: {forget_temperature: 0.01}
model: {kind: custom, factory: "net.py:build", params: {width: 64}, epochs: 30}
methods: [finetune, scrub]
seeds: 6
