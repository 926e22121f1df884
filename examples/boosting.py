"""scikit-learn's gradient boosting as an external model, on the diabetes table.

boosting.yaml audits it, and boosting-service.yaml puts it behind an erasure service.
"""

import joblib
import numpy as np
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder


def _split(rows, label, identity):
    frame = rows.to_pandas()
    return frame.drop(columns=[label, identity]), frame[label].to_numpy()


def train(rows, folder, seed, label, identity, trees):
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-1)
    columns = make_column_transformer((encoder, make_column_selector(dtype_exclude="number")), remainder="passthrough")
    boosting = HistGradientBoostingClassifier(
        max_iter=trees, learning_rate=0.2, max_leaf_nodes=63, max_features=0.3, early_stopping=False, random_state=seed
    )
    joblib.dump(make_pipeline(columns, boosting).fit(*_split(rows, label, identity)), folder / "model.joblib")


def _predicted(folder, rows, label, identity):
    """Each class's probability, and which class is the row's own: both [rows, classes]."""
    model = joblib.load(folder / "model.joblib")
    x, y = _split(rows, label, identity)
    return model.predict_proba(x), y[:, None] == model.classes_


def score(folder, rows, label, identity, trees):
    """The log-odds of the true class."""
    probabilities, own = _predicted(folder, rows, label, identity)
    true = (probabilities * own).sum(axis=1).clip(1e-9, 1 - 1e-9)
    return np.log(true / (1 - true))


def utility(folder, rows, label, identity, trees):
    """Whether the prediction is right."""
    probabilities, own = _predicted(folder, rows, label, identity)
    return own[np.arange(len(own)), probabilities.argmax(axis=1)]


def predict(folder, rows, label, identity, trees):
    """What an erasure service serves. These rows have no label and no identity."""
    model = joblib.load(folder / "model.joblib")
    probabilities = model.predict_proba(rows.to_pandas())
    columns = {f"probability_{name}": probabilities[:, place] for place, name in enumerate(model.classes_)}
    return {"label": model.classes_[probabilities.argmax(axis=1)], **columns}


def do_nothing(folder, retain, forget, seed):
    """The method that many deployed models get."""
