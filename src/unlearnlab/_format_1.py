"""The settings that keys named in format 1, by the class that declares them. This table never changes.

A key names these even at their defaults, so that what format 1 stored is still found. It names any other setting only
when that is not at its default.
"""

ALWAYS_KEYED = {
    "Settings": "kind",
    "Attribute": "name role count center bins values favored",
    "Audit": "models tolerance permutations resamples",
    "BadTeacher": "epochs retain_share temperature",
    "CfK": "k epochs",
    "Chain": "steps",
    "Constraints": "weight means covariances",
    "CovarianceConstraint": "columns value label",
    "Custom": "function params batch_size",
    "CustomModel": "factory params",
    "Descent": "optimizer lr schedule momentum weight_decay batch_size",
    "EuK": "k epochs",
    "Favored": "label value strength",
    "Finetune": "epochs",
    "Fisher": "alpha max_variance",
    "HeldOut": "validation test",
    "ImageData": "path test_path image label identity limit size",
    "L1Sparse": "gamma epochs",
    "Lira": "variance",
    "LossMia": "name features matched folds",
    "MeanConstraint": "column value label",
    "Method": "name ranges",
    "Mlp": "size width hidden",
    "NegGrad": "steps max_drop check_rows",
    "NegGradPlus": "beta epochs",
    "Policy": "method min_accuracy max_drop recovery attacks deadline_days",
    "RandomLabels": "epochs",
    "Range": "low high log choices",
    "Recovery": "drop steps lr rounds",
    "Redacting": "true_points max_epochs wrong_class together order rechecks min_accuracy max_drop recover_on "
    "recovery_epochs check_rows",
    "Redaction": "points choose sequence attacks remove test_rows method",
    "Retrain": "epochs",
    "Rmia": "a gamma",
    "SalUn": "share epochs",
    "Scrub": "epochs forget_epochs alpha gamma temperature rewind",
    "Service": "name data model weights encoder held_out_path split seed",
    "Shadow": "models",
    "Sisa": "shards slices",
    "Split": "validation test forget forget_temperature",
    "Ssd": "alpha dampening",
    "SyntheticData": "classes kl bayes_accuracy covariance priors attributes constraints identities "
    "identities_per_class rows_per_class rows_per_identity variance_ratio fixed_dataset",
    "TableData": "path member sheet label identity drop columns text missing not_missing encoding separator "
    "decimal date_order",
    "TemperatureLevel": "temperature count",
    "Training": "epochs",
    "Tune": "trials max_cost seeds",
}
