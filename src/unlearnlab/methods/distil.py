"""Distillation, for the methods that have a teacher."""

import numpy as np

from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.lazy import Tensor, torch
from unlearnlab.models.rows import Batch, Rows


def teacher_logits(*teachers: tuple[Ensemble, Rows]) -> Tensor:  # [models, rows, classes]
    """Each teacher's logits on its rows, end to end. They are computed, and charged, once."""
    per_model = zip(*(teacher.logits(rows) for teacher, rows in teachers), strict=True)
    joined = [torch.from_numpy(np.concatenate(parts)) for parts in per_model]
    return torch.nn.utils.rnn.pad_sequence(joined, batch_first=True).to(teachers[0][0].weights.device)


def divergence(logits: Tensor, teachers: Tensor, batch: Batch, temperature: float) -> Tensor:  # [models]
    """T² · KL(teacher ‖ student) of the softened outputs."""
    student = logits.mT / temperature
    teacher = batch.pick(teachers).mT / temperature
    gap = teacher.log_softmax(1) - student.log_softmax(1)
    return temperature**2 * batch.mean((teacher.softmax(1) * gap).sum(1))
