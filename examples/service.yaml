# An erasure service that needs no file. Its 200 synthetic people have the ids 0 to 199.
name: example
data: {kind: synthetic, kl: 20.8, identities: [{temperature: 0.01, count: 200}], rows_per_identity: 10}
model: {kind: mlp, size: small}
# Retraining this model is cheap, so each `process` erases exactly. {kind: class_clown, lr: 1e-3} would only suppress.
method: retrain
min_accuracy: 0.5
