"""Every number that a report shows: its title, what it means and its ideal value.

`wording.py` has those whose words depend on the kind of model.
"""

from dataclasses import replace

from unlearnlab.audit import whole_class
from unlearnlab.audit.attack import AS_GOLD, Attack, Measure
from unlearnlab.audit.catalog import ATTACKS

STRONGEST = "verdict_all_strongest_auc"
EXCESS = "verdict_all_strongest_excess"  # which stands in for it where a class is forgotten
EPSILON = "one_run_identity_epsilon_lower_bound"
_STRONGEST = (
    "The identity AUC of the attack that decided. Where none found a leak it is the largest of them all, "
    "so Gold's is a little above 0.5."
)
TIMES = (
    "A built-in method trains many models at once in compiled code, while a custom one trains each alone in "
    "PyTorch, so the same work can take many times as long. Compare costs."
)
_TOW = "The product, over forget, retain and test, of 1 − the gap to Gold's accuracy."
ENTANGLEMENT = (
    "Entanglement is how much the retain and forget rows overlap in a model's last hidden layer, from 0 upward with "
    "no limit. Near 4, their centres lie about as far apart as a row lies from its own centre; near 400, a tenth as "
    "far. Higher is harder to unlearn."
)
_LESS_GOLDS = "The audit's models' accuracy on unseen people, less Gold's."
_OTHERS = (
    Measure("accuracy_test", "Test accuracy", "On the test identities, which no model trained on.", AS_GOLD),
    Measure("accuracy_population", "Population accuracy", "On 5,000 fresh synthetic people, a row each.", AS_GOLD),
    Measure("accuracy_retain", "Retain accuracy", "On the training rows that stay.", AS_GOLD),
    Measure("accuracy_forget", "Forget accuracy", "On the rows to forget. Far below Gold's is a leak too.", AS_GOLD),
    Measure("tow", "ToW", _TOW, "1"),
    Measure("entanglement", "Entanglement", ENTANGLEMENT, "none"),
    Measure("seconds", "Seconds", f"The time that a model took, when it was computed. {TIMES}", "none"),
    Measure("epsilon", "Promised ε", "What a theorem promises for each row. It is not measured.", "low"),
    Measure("redacted", "Redacted", "The share of forget rows that the method's own attack calls out.", "1"),
    Measure("out_before", "Out before", "The share that it called out in Full already.", "0, or it shows little"),
    Measure("cost_of_attack", "Cost of attack", "Training that attack's shadow model, once, over Gold's cost.", "low"),
    Measure("utility_row_accuracy", "Audit accuracy", "The audit's models' accuracy on unseen people.", AS_GOLD),
    Measure("utility_row_accuracy_difference", "Accuracy less Gold's", _LESS_GOLDS, "0 or more", 0),
    Measure("zhao_row_tow", "Audit ToW", _TOW, "1"),
    Measure("zhao_row_entanglement", "Audit entanglement", ENTANGLEMENT, "none"),
    Measure(STRONGEST, "Strongest AUC", _STRONGEST, AS_GOLD, 0.5),
    Measure(EXCESS, "Recall less Gold's", "The deciding attack's recall, less its recall on Gold's models.", "0", 0),
    Measure("verdict_all_p_value", "p", "How often chance alone makes the attacks look this good.", "above 0.05"),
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
        "Full's training time over a redaction's. Models that train together each count their share of the time.",
        "high",
    ),
    Measure("redaction_cost", "Redaction cost", "Rows passed through the network, over Full's training.", "low"),
)


def measures_of(kind: type[Attack]) -> list[Measure]:
    """Those of all the attacks of one kind, in the catalog's order."""
    return [each for attack in ATTACKS.values() if issubclass(attack, kind) for each in attack.measures()]


MEASURES = {each.key: each for each in (*measures_of(Attack), *whole_class.MEASURES, *_OTHERS, *_OF_REDACTION)}


def measure(key: str) -> Measure:
    """The metrics of a second attack of one kind carry its name as a suffix."""
    if key in MEASURES:
        return MEASURES[key]
    if base := next((each for each in measures_of(Attack) if key.startswith(f"{each.key}_")), None):
        return replace(base, key=key, title=f"{base.title} ({key.removeprefix(base.key + '_')})", further=True)
    return Measure(key, key, "A measure of an attack that this installation does not have.", "unknown", further=True)
