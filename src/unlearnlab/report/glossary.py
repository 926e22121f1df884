"""A line on each column and measure that a report shows."""

from collections.abc import Collection, Iterator

from unlearnlab.audit import whole_class
from unlearnlab.audit.attack import MembershipAttack
from unlearnlab.audit.catalog import ATTACKS, BATTERY
from unlearnlab.report.measures import EPSILON, EXCESS
from unlearnlab.report.numbers import Numbers, auc_of
from unlearnlab.report.table import Table

_SOUND = "no leak found"
_WITH = "The verdict for an attacker who has {}. It is “not tried” if no attack that sees as much ran."
_COLUMNS = {  # those that are no single measure: what each is, and its ideal value
    "Verdict": (
        "“Leaks” if an attack beats chance. “No leak found” if none does, though they detect Full and little of its "
        "leak can be left. Otherwise “inconclusive”.",
        _SOUND,
    ),
    "Attack": ("In a verdict, the attack with the highest identity AUC, among those that found a leak if any did.", ""),
    "Remains": (
        "A 95% upper bound on the share of Full's leak that is left, where a leak is the best attack's AUC less 0.5. "
        "A bound can pass 100%, and there is none if Full's own leak may be zero. SISA is set against its own Full.",
        "near 0",
    ),
    "Utility": ("Whether {quality} on unseen people is within audit.tolerance of Gold's.", "kept"),
    "With labels": (_WITH.format("the model's predicted labels and no more"), _SOUND),
    "With outputs": (_WITH.format("its outputs too, as behind an API"), _SOUND),
    "With weights": (_WITH.format("its weights too"), _SOUND),
    "Sees": ("What an attack needs of the model: labels, outputs or weights.", ""),
    "Identity AUC": ("The chance that an attack ranks a forgotten person above one who was never seen.", "0.5"),
    "Identity TPR at 1%": ("The chance that it finds a forgotten person, at 1% false alarms.", "0.01"),
    "Row AUC": ("The chance that it ranks a forgotten row above one that was never seen.", "0.5"),
    "Row TPR at 1%": ("The chance that it finds a forgotten row, at 1% false alarms.", "0.01"),
    "Attack's p": (
        "How often any attack looks as good as this one, when the lists of whom each model trained on are shuffled.",
        "above 0.05",
    ),
    "Exposed": ("How many of the candidates are each found on their own.", "0"),
    "Recall": ("The share of the forgotten class's rows that an attack picks out.", "Gold's"),
    "Excess": ("That, less the same attack's recall on Gold's models.", "0"),
}
_OF_CLASSES = {
    "Verdict": (
        "“Leaks” if an attack does better than on Gold. “No leak found” if none does, though they do on Full and "
        "little of its excess can be left. Otherwise “inconclusive”.",
        _SOUND,
    ),
    "Attack": ("In a verdict, the attack with the largest excess, among those that found a leak if any did.", ""),
    "Remains": (
        "A 95% upper bound on the share of Full's excess that is left, in its outputs or in its weights. A bound can "
        "pass 100%, and there is none if Full's own excess may be zero.",
        "near 0",
    ),
    "Attack's p": ("How often, with the models and Gold's shuffled together, any attack looks as good.", "above 0.05"),
}


def glossary(numbers: Numbers, headings: Collection[str]) -> Table:
    """`headings` are those of the report's other tables."""
    columns = [
        [title, meaning.format(quality=numbers.wording.quality), ideal]
        for title, (meaning, ideal) in (_COLUMNS | (_OF_CLASSES if numbers.leakage == EXCESS else {})).items()
        if title in headings
    ]
    # By the columns above, and by a line on each attack. The field's metrics have a table of their own.
    explained = set(numbers.of_attacks(MembershipAttack)) - {EPSILON} | {each.key for each in whole_class.MEASURES}
    measures = [numbers.measure(key) for key in numbers.keys if key not in explained and not numbers.described(key)]
    measures = [each for each in measures if not numbers.repeats(each.key)]
    rows = [*columns, *_attacks(numbers), *([each.title, each.meaning, each.ideal] for each in measures)]
    used = [f"{kind} follows {attack.citation}." for kind, attack in ATTACKS.items() if numbers.of_attacks(attack)]
    return Table("measures", " ".join(used), ["Measure", "What it is", "Ideal value"], rows)


def meanings(numbers: Numbers, words: Table) -> dict[str, str]:
    """By a column's heading: what the glossary `words`, or a metric's definition, says of it."""
    metrics = (numbers.measure(key) for key in numbers.keys if numbers.described(key))
    rows = [*words.rows, *([each.title, each.meaning, each.ideal] for each in metrics)]
    found = {str(title): f"{text}{f' Ideal: {ideal}' * bool(ideal)}".rstrip(".") + "." for title, text, ideal in rows}
    attacks = {kind: numbers.measure(auc_of(kind)).title for kind in numbers.attacks}
    attacks |= {kind: f"{kind} recall" for kind in numbers.class_attacks}
    found |= {kind: str(meaning) for kind, title in attacks.items() for name, meaning, _ in rows if name == title}
    return found | {f"{title} (%)": meaning for title, meaning in found.items()}


def _attacks(numbers: Numbers) -> Iterator[list[str]]:
    for kind, attack in BATTERY.items():
        if kind in numbers.attacks:
            auc = numbers.measure(auc_of(kind))
            summary = numbers.wording.attack(kind) or " ".join((attack.__doc__ or "").partition("\n\n")[0].split())
            yield [auc.title, f"{summary} It sees {attack.sees}.".strip(), auc.ideal]
    for each in whole_class.ATTACKS:
        if each.kind in numbers.class_attacks:
            yield [f"{each.kind} recall", f"{each.meaning} It sees {each.sees}.", "Gold's"]
