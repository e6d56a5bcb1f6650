"""From class scores on any scale to probabilities."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from .._validation import Array
from .heads import ClassHead

_LOGIT_SIZES = 0.1, 30.0  # decision values of such a mean size may be logits already
_USUAL_SIZE = 1.5
_SCALE_DOUBT, _SHIFT_DOUBT = 1.0, 2.0  # the priors' spreads, of the factor's logarithm and in log odds
_PROOF = 3.0  # the rise in log-likelihood that overrules the scores' own scale or threshold


def as_given(scores: Array) -> ClassHead:
    """The head that changes no decision, and no probability or logit."""
    n_classes = max(scores.shape[1], 2)
    sum_to_one = scores.shape[1] == 1 or np.allclose(scores.sum(axis=1), 1, atol=1e-2)
    if sum_to_one and scores.min() >= 0 and scores.max() <= 1:
        return ClassHead(n_classes, None)
    head = ClassHead(n_classes, 1.0)
    return head if _LOGIT_SIZES[0] < _size(head, scores) < _LOGIT_SIZES[1] else _of_usual_size(head, scores)


def decides(head: ClassHead, scores: Array) -> bool:
    """Whether the scores pick classes. Those of two classes that never cross 0, such as points, do not."""
    if head.factor is None or head.n_sums > 2:
        return True
    margins = np.diff(head.logits(scores))
    return bool(margins.min() < 0 < margins.max())


def calibrated(head: ClassHead, all_scores: Array, scores: Array, classes: Array) -> ClassHead:
    """`head`, with another factor and for two classes another threshold, where the labels insist."""
    if head.factor is None:
        return head
    best, fit = _most_probable(_of_usual_size(head, all_scores), scores, classes, shifts=False)
    if head.factor == 1 and fit - (kept := _log_likelihood(head, scores, classes)) < _PROOF:
        best, fit = head, max(fit, kept)
    if head.n_sums == 2:
        margins = np.diff(ClassHead(2, 1.0).logits(all_scores))
        start = _of_usual_size(replace(head, threshold=float(np.median(margins))), all_scores)
        shifted, shifted_fit = _most_probable(start, scores, classes, shifts=True)
        if shifted_fit - fit > (_PROOF if best is head or decides(head, all_scores) else 0):
            return shifted
    return best


def _size(head: ClassHead, scores: Array) -> float:
    return float(np.abs(head.logits(scores)).mean())


def _of_usual_size(head: ClassHead, scores: Array) -> ClassHead:
    size = _size(replace(head, factor=1.0), scores)
    return replace(head, factor=_USUAL_SIZE / (size or 1))


def _log_likelihood(head: ClassHead, scores: Array, classes: Array) -> float:
    return float(log_softmax(head.logits(scores), axis=1)[np.arange(len(classes)), classes].sum())


def _most_probable(
    start: ClassHead, scores: Array, classes: Array, *, shifts: bool
) -> tuple[ClassHead, float]:
    """The head near `start` that suits the labels best, and its log-likelihood."""

    def moved(steps: Array) -> ClassHead:
        factor = (start.factor or 1) * float(np.exp(_SCALE_DOUBT * steps[0]))
        shift = _SHIFT_DOUBT * float(steps[1]) / factor if shifts else 0.0
        return replace(start, factor=factor, threshold=start.threshold + shift)

    def loss(steps: Array) -> float:
        return steps @ steps / 2 - _log_likelihood(moved(steps), scores, classes)

    head = moved(minimize(loss, np.zeros(1 + shifts), bounds=[(-20, 20)] * (1 + shifts)).x)
    return head, _log_likelihood(head, scores, classes)
