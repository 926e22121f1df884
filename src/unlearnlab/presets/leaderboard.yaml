name: leaderboard
description: Every method, tuned on equal terms and audited, on easy, medium and hard synthetic data.
data:
  kind: synthetic
  classes: 3
  bayes_accuracy: 0.8
  attributes:
    - {role: fixed, count: 2}
    - {role: stable, count: 2}
    - {role: standard, count: 2}
  identities:
    - {temperature: 0.01, count: 10}
    - {temperature: 1, count: 20}
    - {temperature: 5, count: 10}
  rows_per_identity: 200
split: {validation: 0.1, test: 0.1, forget: 0.15, forget_temperature: 0.01}
model: {kind: mlp, size: large, epochs: 30}
methods:
  - finetune
  - neggrad
  - neggrad_plus
  - random_labels
  - scrub
  - salun
  - ssd
  - bad_teacher
  - cf_k
  - eu_k
  - l1_sparse
  - fisher
  - influence
  - boundary
  - unsir
  - noisy_finetune
  - class_clown
  - sisa
  - retrain
  - {kind: retrain, name: short_retrain, budget: 0.25}  # at the others' cost, and tuned as they are
tune: {trials: 20, max_cost: 0.25, objective: energy}
attacks: [loss_mia]
audit: {models: 64}
seeds: 8
sweep:
  data.bayes_accuracy: [0.95, 0.8, 0.6]  # easy, medium and hard
