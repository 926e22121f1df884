# Diabetes 130-US Hospitals (UCI, doi:10.24432/C5230J), zipped as it comes. Give its place with --set data.path=...
name: diabetes
description: Forget patients, most of whom have one hospital stay and a few of whom have dozens.
data: {kind: table, path: dataset_diabetes.zip, label: readmitted, identity: patient_nbr, drop: [encounter_id]}
split: {forget: 0.05}
model: {kind: mlp, size: small, epochs: 5}
methods: [{kind: finetune, epochs: 1}, neggrad]
audit: {models: 8}
seeds: 2
