"""From class scores on any scale to probabilities."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp

from .._validation import Array
from .heads import ClassHead

_LOGIT_LEADS = 0.1, 50.0  # decision values whose best class usually leads by this much may be logits
_USUAL_LEAD = 2.0
_REGRESSED = ClassHead(2, 5.0, threshold=0.5)  # for a regression on 0/1 labels
_REGRESSED_RANGE = -0.3, 1.3
_SCALE_DOUBT, _SHIFT_DOUBT = 1.0, 2.0  # the priors' spreads, of the factor's logarithm and in log odds
_PROOF = 3.0  # the rise in log-likelihood that overrules the scores' own scale or threshold


def as_given(all_scores: Array, scores: Array, classes: Array) -> ClassHead:
    """The head that changes no decision, and no probability or logit. The labels only settle a doubt."""
    width = all_scores.shape[1]
    head, rounding = ClassHead(max(width, 2), 1.0), 0.0051 * max(width, 2)
    sum_to_one = width == 1 or np.allclose(all_scores.sum(axis=1), 1, atol=rounding)
    if sum_to_one and all_scores.min() >= 0 and all_scores.max() <= 1:
        return replace(head, factor=None)
    if width > 1 and np.allclose(logsumexp(all_scores, axis=1), 0, atol=rounding):
        return head
    if not _LOGIT_LEADS[0] < _lead(head, all_scores) < _LOGIT_LEADS[1]:
        head = _with_usual_lead(head, all_scores)
    low, high = np.quantile(all_scores[:, 0], [0.05, 0.95])
    if width == 1 and _REGRESSED_RANGE[0] < low and high < _REGRESSED_RANGE[1] and -2 * low < high:
        return max(_REGRESSED, head, key=lambda each: _log_likelihood(each, scores, classes))
    return head


def decides(head: ClassHead, scores: Array) -> bool:
    """Whether the scores pick classes. Those of two classes that never cross 0, such as points, do not."""
    if head.factor is None or head.n_sums > 2 or head.threshold:
        return True
    margins = np.diff(head.gaps(scores))
    return bool(margins.min() < 0 < margins.max())


def calibrated(head: ClassHead, all_scores: Array, scores: Array, classes: Array) -> ClassHead:
    """`head`, with another factor and for two classes another threshold, where the labels insist."""
    if head.factor is None:
        return head
    best, fit = _most_probable(head, scores, classes, shifts=False)
    kept = _log_likelihood(head, scores, classes)
    if fit - kept < _PROOF and (head.factor == 1 or head is _REGRESSED):  # any other factor was a guess
        best, fit = head, max(fit, kept)
    if head.n_sums == 2:
        middle = head.threshold + float(np.median(np.diff(head.gaps(all_scores))))
        start = _with_usual_lead(replace(head, threshold=middle), all_scores)
        shifted, shifted_fit = _most_probable(start, scores, classes, shifts=True)
        if shifted_fit - fit > (_PROOF if best is head or decides(head, all_scores) else 0):
            return shifted
    return best


def _lead(head: ClassHead, scores: Array) -> float:
    """The best class's median lead over the next, which a masked logit does not move."""
    leads = -np.sort(head.gaps(scores), axis=1)[:, -2]
    return float(np.median(leads[leads > 0])) if leads.any() else 1.0


def _with_usual_lead(head: ClassHead, scores: Array) -> ClassHead:
    return replace(head, factor=_USUAL_LEAD / _lead(head, scores))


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
