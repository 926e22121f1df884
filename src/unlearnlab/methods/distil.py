"""Distillation, for the methods that have a teacher."""

import numpy as np

from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.kernel.calls import Kernel
from unlearnlab.models.lazy import Tensor, torch
from unlearnlab.models.losses import log_softmax, softmax
from unlearnlab.models.rows import Batch, Rows


def teacher_logits(*teachers: tuple[Ensemble, Rows]) -> Tensor:  # [models, rows, classes]
    """Each teacher's logits on its rows, end to end. They are computed, and charged, once."""
    per_model = zip(*(teacher.logits(rows) for teacher, rows in teachers), strict=True)
    joined = [torch.from_numpy(np.concatenate(parts)) for parts in per_model]
    return torch.nn.utils.rnn.pad_sequence(joined, batch_first=True).to(teachers[0][0].weights.device)


def divergence(logits: Tensor, teachers: Tensor, batch: Batch, temperature: float, kernel: Kernel | None) -> Tensor:
    """T² · KL(teacher ‖ student) of the softened outputs, for each model."""
    student = logits.mT / temperature
    teacher = batch.pick(teachers).mT / temperature
    gap = log_softmax(teacher, kernel) - log_softmax(student, kernel)
    return temperature**2 * batch.mean((softmax(teacher, kernel) * gap).sum(1))
