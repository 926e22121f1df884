# An erasure service for the gradient boosting in boosting.py, on Diabetes 130-US Hospitals (Clore, Cios, DeShazo and
# Strack; UCI). Put its zip archive beside this file.
name: boosting
data: {kind: table, path: dataset_diabetes.zip, label: readmitted, identity: patient_nbr, drop: [encounter_id]}
model: {kind: external, code: boosting.py, params: {label: readmitted, identity: patient_nbr, trees: 30}}
method: retrain
min_accuracy: 0.5
