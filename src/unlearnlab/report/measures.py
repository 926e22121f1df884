"""Every number that a report shows: its title, what it means and its ideal value."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Measure:
    key: str  # a name in the `metrics` view, or attack_level_metric in the `audits` view
    title: str
    meaning: str
    ideal: str
    chance: float | None = None  # where a figure draws its reference line


_GOLD = "Gold's"
_OF_LOSS_MIA = (
    Measure("mia_accuracy", "MIA accuracy", "How often loss_mia tells forget rows from unseen rows.", _GOLD, 0.5),
    Measure("forgetting_score", "Forgetting score", "The distance of MIA accuracy from 0.5.", _GOLD),
    Measure("delta_forgetting_score", "Δ forgetting score", "The forgetting score less Gold's.", "0", 0),
)
_TOW = "The product, over forget, retain and test, of 1 − the gap to Gold's accuracy."
_COST = "Rows passed through a network, over those that training Gold takes."
_KNOT = "How much retain and forget overlap in the model's last hidden layer. Higher is harder to unlearn."
_OTHERS = (
    Measure("accuracy_test", "Test accuracy", "On the test identities, which no model trained on.", _GOLD),
    Measure("accuracy_population", "Population accuracy", "On 5,000 fresh synthetic people, a row each.", _GOLD),
    Measure("accuracy_retain", "Retain accuracy", "On the training rows that stay.", _GOLD),
    Measure("accuracy_forget", "Forget accuracy", "On the rows to forget. Far below Gold's is a leak too.", _GOLD),
    Measure("tow", "ToW", _TOW, "1"),
    Measure("entanglement", "Entanglement", _KNOT, "none"),
    Measure("cost", "Cost", _COST, "far below 1"),
    Measure("seconds", "Seconds", "One model's share of its stack's time, when it was computed.", "low"),
    Measure("shadow_detected", "Detected", "The share of forget rows that independent shadow attacks call in.", _GOLD),
    Measure("shadow_confidence", "Shadow confidence", "Their mean log-odds that a forget row is in.", _GOLD, 0),
    Measure("shadow_accuracy", "Shadow accuracy", "Their balanced accuracy on forget and test rows.", _GOLD, 0.5),
    Measure("redacted", "Redacted", "The share of forget rows that the method's own attack calls out.", "1"),
    Measure("out_before", "Out before", "The share that it called out in Full already.", "0, or it shows little"),
    Measure("cost_of_attack", "Cost of attack", "Training that attack's shadow model, once, over Gold's cost.", "low"),
    Measure("utility_row_accuracy", "Audit accuracy", "The audit's models' accuracy on unseen people.", _GOLD),
    Measure("utility_row_accuracy_difference", "Accuracy less Gold's", "The same, less Gold's.", "0 or more", 0),
    Measure("utility_row_cost", "Audit cost", _COST, "far below 1"),
    Measure("zhao_row_tow", "Audit ToW", _TOW, "1"),
    Measure("zhao_row_entanglement", "Audit entanglement", _KNOT, "none"),
    Measure("verdict_all_p_value", "p", "How often a redrawn design makes the attacks look this good.", "above 0.05"),
    Measure(
        "two_model_row_degradation_count",
        "Degradation count",
        "The share of rows on which seeing both models helps the attacker.",
        "Gold's, which is retraining",
    ),
    Measure(
        "two_model_row_degradation_rate",
        "Degradation rate",
        "The attacker's mean gain in confidence from seeing both models.",
        "Gold's, which is retraining",
    ),
    Measure(
        "distance_row_forgetting_quality",
        "Forgetting quality",
        "How alike unlearned and Gold models are on each forget row, from 0 to 1.",
        "Gold's against an independent Gold",
    ),
    *(
        Measure(
            f"distance_row_klom_{part}",
            f"KLoM on {part}",
            f"The 95th percentile, over {part} rows, of KL(Gold ‖ unlearned) between the margins' histograms.",
            "Gold's against an independent Gold",
        )
        for part in ("forget", "retain", "test")
    ),
)


_OF_REDACTION = (
    Measure("redaction_redacted", "Points out", "The share of points that end below 0 on the stopping attack.", "1"),
    *(
        Measure(
            f"redaction_{name}_in",
            f"In for {name.title()}",
            f"The share that most independent attacks find in {model}.",
            ideal,
        )
        for name, model, ideal in (
            ("target", "Full", "1, or they show little"),
            ("remove", "a model trained without them", "0"),
            ("redact", "the redacted model", "as for Remove"),
        )
    ),
    Measure("redaction_confidence", "Confidence after", "The stopping attack's log-odds that it is in.", "below 0", 0),
    Measure("redaction_epochs", "Epochs", "Poisoned steps until the points were out, re-checks aside.", "few"),
    Measure("redaction_accuracy", "Accuracy after", "Test accuracy after the redaction.", "Full's"),
    Measure("redaction_accuracy_change", "Accuracy change", "That, less Full's.", "0", 0),
    Measure("redaction_returned", "Came back", "Times that a redacted point was found in again.", "0"),
    Measure("redaction_recovered", "Recoveries", "Times that accuracy fell below the floor.", "0"),
    Measure("redaction_seconds", "Seconds to redact", "With re-checks and recovery, without the shadow model.", "low"),
    Measure(
        "redaction_speedup",
        "Times faster",
        "Full's training time (a perceptron's: its share of a stack) over a redaction's.",
        "high",
    ),
    Measure("redaction_cost", "Redaction cost", "Rows passed through the network, over Full's training.", "low"),
)


def _of_attack(attack: str, level: str) -> tuple[Measure, Measure]:
    unit, exact = {"row": "row", "identity": "person"}[level], attack != "two_model"
    return (
        Measure(
            f"{attack}_{level}_auc",
            f"{attack} {level} AUC",
            f"The chance that {attack} ranks a forgotten {unit} above one that was never seen.",
            "0.5" if exact else "Gold's, which is retraining",
            0.5,
        ),
        Measure(
            f"{attack}_{level}_tpr_at_1pct_fpr",
            f"{attack} {level} TPR at 1%",
            f"The chance that {attack} finds a forgotten {unit}, at 1% false alarms.",
            "0.01",
        ),
    )


_ATTACKS = (_of_attack(attack, level) for attack in ("lira", "rmia", "two_model") for level in ("identity", "row"))
MEASURES = {each.key: each for group in (_OF_LOSS_MIA, _OTHERS, _OF_REDACTION, *_ATTACKS) for each in group}


def measure(key: str) -> Measure:
    """A further loss_mia's metrics carry its name as a suffix."""
    if key in MEASURES:
        return MEASURES[key]
    base = next(each for each in _OF_LOSS_MIA if key.startswith(each.key))
    return replace(base, key=key, title=f"{base.title} ({key.removeprefix(base.key + '_')})")
