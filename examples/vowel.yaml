# The Deterding vowel data (UCI), as a CSV with a header. Give its place with --set data.path=...
name: vowel
description: Forget whole speakers from a vowel classifier.
data: {kind: table, path: vowel.csv, label: vowel, identity: speaker, drop: [train_test, sex]}
model: {kind: mlp, size: small, epochs: 150}
attacks: [loss_mia, {kind: loss_mia, matched: true}]
audit: {models: 64}
seeds: 12
