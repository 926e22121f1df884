"""Our own words and the field's, so that each part of a page can explain those that it uses."""

import re
from collections.abc import Iterable

_TERMS = {  # a term: how it is spelt, and what it means
    "Candidates": (
        r"[Cc]andidates?",
        "The people whom the audit tests. Each of its models trains with a random half of them, and an attack must "
        "tell which half.",
    ),
    "Design": (r"design", "The list of whom each of the audit's models trains with."),
    "Canaries": (r"canaries", "Made-up people who are easy to memorise, added to those whom the audit tests."),
    "One-run audit": (r"one-run", "An audit with only 1, 2 or 4 models, which needs many people in their place."),
    "Cell": (r"[Cc]ells?", "One setting of a sweep, or one step in a sequence of requests."),
    "Seed": (r"seeds?", "One repeat of the study, with its own random split and its own training."),
    "Identity": (r"[Ii]dentit(y|ies)", "One person, with all of their rows."),
    "Forget, retain and test": (
        r"[Ff]orget (rows?|set|accuracy)s?|[Rr]etain(ed)?",
        "The rows to forget, the training rows that stay, and rows that no model trained on.",
    ),
    "AUC": (
        r"AUCs?",
        "How often an attack ranks someone who was trained on above someone who was not. Chance is 0.5, and 1 is "
        "a perfect attack.",
    ),
    "p": (r"p [=≤<]|'s p|p has", "How often chance alone would give a result this strong. Up to 0.05 is a finding."),
    "Margin": (r"margins?", "How strongly a model prefers a row's true class to the others."),
    "Logit": (r"[Ll]ogits?", "A model's raw score for a class, before it becomes a probability."),
    "MIA": (r"MIA|loss_mia", "A membership inference attack: a guess at whether a model trained on a row."),
    "Δ forgetting score": (
        r"Δ forgetting",
        "How far one simple attack's accuracy lies from chance, less the same for Gold. The ideal is 0.",
    ),
    "Shadow model": (r"[Ss]hadow", "A model that an attacker trains, to learn what a trained-on row looks like."),
    "Redaction": (r"[Rr]edact\w*", "Training on a false label for a row, until an attack no longer finds that row."),
    "ε": (r"ε", "The privacy loss of differential privacy. At 0 a model shows nothing of any one person."),
    "KL": (r"KL", "The Kullback-Leibler divergence of two distributions. It is 0 if they are the same."),
    "Bayes accuracy": (r"Bayes", "What the best possible classifier would reach."),
    "Temperature": (
        r"(forget_)?[Tt]emperatures?",
        "How mixed one person's labels are. Near 0 they are all the same.",
    ),
    "Role": (
        r"Role",
        "How a column varies within a person: never if it is fixed, little if stable, and freely if standard. "
        "A constant one is the same for everyone.",
    ),
    "Latent column": (r"Latent", "A column's value before it is turned into its own units or categories."),
    "Artifact": (r"Artifacts?", "One stored result of a stage, such as a trained model."),
}
_PATTERNS = {term: re.compile(rf"(?<!\w)(?:{spelling})(?!\w)") for term, (spelling, _) in _TERMS.items()}


def terms_in(texts: Iterable[str]) -> dict[str, str]:
    """Those that the texts use, with their meanings."""
    text = "\n".join(set(texts))
    return {term: meaning for term, (_, meaning) in _TERMS.items() if _PATTERNS[term].search(text)}
