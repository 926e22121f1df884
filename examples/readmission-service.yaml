# An erasure service on Diabetes 130-US Hospitals (UCI, doi:10.24432/C5230J). Put its zip archive beside this file.
name: readmission
data: {kind: table, path: dataset_diabetes.zip, label: readmitted, identity: patient_nbr, drop: [encounter_id]}
model: {kind: mlp, size: small, epochs: 5}
method: retrain  # it takes seconds, so each `process` erases exactly
min_accuracy: 0.5
deadline_days: 30
