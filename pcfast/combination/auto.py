"""The default combination: many small regressions, weighed by what they predict for labels held out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs

from .._steps import StepModel
from .._threads import blas_threads
from .._validation import Array
from ..kernels.features import NystroemBasis
from .calibration import Calibration, unchanged
from .class_calibration import as_given, calibrated, decides
from .class_target import ClassTarget
from .encoding import Encoder, Rows
from .experts import Expert, Outcome
from .heads import MIN_LABELS
from .labels import Labels
from .memorised import classes_seem_memorised, memorising_references
from .model import AutoModel, Dictionary, KernelTerm, LinearTerm, SparseTerm, Term, map_threads
from .score_target import ScoreTarget
from .smoothing import GaussianProcess, Regression, match_columns, select_columns, smooth_over_pool
from .views import View, plan_views

MAX_LABELS = 30_000
POOL_ROWS = 2048
POOL_RANK = 256
MAX_LANDMARKS = 1000
MAX_CHECKED = 4000
LEVEL_NOISE = 0.3
_MAX_CHECKED_CELLS = 400_000
_TARGETS_AT_ONCE = 40
_LEAST_OVERLAP = 0.1  # the share of a target's fresh rows that, if they trained another column, flatters it

Target = ScoreTarget | ClassTarget


@dataclass(frozen=True)
class _Kernel:
    """A view with its Nyström basis, and its coordinates for the rows of the fit."""

    view: View
    basis: NystroemBasis
    points: Array


@dataclass(frozen=True)
class _Shared:
    """What all targets use. The rows of the fit are the pool, then the labelled rows outside it.

    Designs are numbered in this order: the kernels, the dictionaries, and the `references` columns.
    """

    table: Array
    n_pool: int
    kernels: list[_Kernel]
    dictionaries: list[Dictionary]
    references: Array
    reference_values: Array


def fit_auto(
    rows: Rows,
    labels: Sequence[Labels],
    groups: Sequence[Array],
    task: str,
    rng: np.random.Generator,
    n_threads: int,
    n_jobs: int | None,
) -> tuple[StepModel, Array, Array]:
    """The model, its relevances (targets × references), and (gain, error, references' part) for each target.

    `groups` lists the columns of the references that belong together.
    """
    # Drawing from the rows in the order of their scores makes the fit independent of the order given.
    order = np.lexsort(rows.scores[:, :2].T)[rng.permutation(len(rows))]
    rank = np.argsort(order)
    labels = [target.arranged(rank, MAX_LABELS) for target in labels]
    is_labelled = np.zeros(len(rows), dtype=bool)
    is_labelled[np.concatenate([target.rows for target in labels])] = True
    n_pool = min(POOL_ROWS, len(rows))
    used = np.r_[order[:n_pool], order[n_pool:][is_labelled[order[n_pool:]]]]
    place = np.full(len(rows), -1)
    place[used] = np.arange(len(used))
    sample, scores = rows.take(used[:n_pool]), rows.scores[used]

    with blas_threads(n_threads):
        encoder = Encoder.fit(rows.scores, sample, rng)
        table = np.vstack(
            [encoder(rows.take(part)) for part in np.split(used, range(n_pool, len(used), n_pool))]
        )
    with blas_threads(1):
        labels = [given.renumbered(place) for given in labels]
        encoder = _without_memorisers(encoder, table, labels, n_pool, task)
        shared = _share(
            table, encoder.for_distances(table), sample, is_labelled[used], groups, task, rng, n_threads
        )
        outcomes: dict[int, Outcome] = {}
        batches: dict[tuple[bytes, int], dict[int, Target]] = {}
        for column, given in enumerate(labels):
            target = _pose(column, given, task, encoder, scores, shared)
            if isinstance(target, ScoreTarget):
                target.trusts_siblings = given.fresh().trained_any.mean() < _LEAST_OVERLAP
            if isinstance(target, Outcome):
                outcomes[column] = target
            else:
                batches.setdefault((given.rows.tobytes(), int(given.trained.sum())), {})[column] = target

        size = min(_TARGETS_AT_ONCE, -(-len(labels) // effective_n_jobs(n_jobs)))
        jobs = [
            (np.frombuffer(labelled, place.dtype), dict(list(batch.items())[start : start + size]))
            for (labelled, _), batch in batches.items()
            for start in range(0, len(batch), size)
        ]
        seed = int(rng.integers(2**32))
        for fitted in Parallel(n_jobs)(delayed(_fit_batch)(shared, *job, seed, n_threads) for job in jobs):
            outcomes |= fitted
        ordered = [outcomes[column] for column in range(len(labels))]
        model = _assemble(encoder, shared, ordered)
        relevance = model.relevance(sample, n_threads)
    gains = np.array([(each.gain, each.gain_stderr, each.gain_from_references) for each in ordered])
    # Against the order of the layers: this fit makes version 1's records, which storage turns into steps.
    from pcfast.storage.version1_auto import auto_model_as_steps

    return auto_model_as_steps(model), relevance, gains


def _without_memorisers(
    encoder: Encoder, table: Array, labels: Sequence[Labels], n_pool: int, task: str
) -> Encoder:
    """Blank the references that seem to have been trained on the fresh labels, in `table` too."""
    n_scores, factor = len(encoder.scores.factor), encoder.references.factor.copy()
    references = table[:, n_scores : n_scores + len(factor)]
    for column, given in enumerate(labels):
        fresh = given.fresh().take(np.arange(min(MAX_CHECKED, len(given.fresh().rows))))
        own, values = table[:, [column]], fresh.values[:, None]
        if task == "classification":
            own, values = table[:, :n_scores], 1.0 * (values == np.unique(values))
        unlabelled = np.setdiff1d(np.arange(n_pool), given.rows)
        if min(len(fresh.rows), len(unlabelled)) >= MIN_LABELS:
            factor[memorising_references(references, own, values, fresh.rows, unlabelled)] = 0
    references[:, factor == 0] = 0
    return replace(encoder, references=replace(encoder.references, factor=factor))


def _share(
    table: Array,
    softened: Array,
    sample: Rows,
    is_labelled: Array,
    groups: Sequence[Array],
    task: str,
    rng: np.random.Generator,
    n_threads: int,
) -> _Shared:
    n_scores, pool = sample.scores.shape[1], softened[: len(sample)]
    own, references, features = np.split(
        np.arange(table.shape[1]), [n_scores, n_scores + sample.references.shape[1]]
    )
    groups = [group + n_scores for group in groups]
    if n_scores > 1 and task != "classification":  # each column has the others as references
        groups, references = [own, *groups], np.r_[own, references]
    views = plan_views(pool, own, features, groups, rng)

    # The labelled rows are the landmarks, which makes the regressions exact. Others fill up a short list.
    n_landmarks = int(np.clip(is_labelled.sum(), POOL_RANK, MAX_LANDMARKS))
    landmarks = np.argsort(~is_labelled, kind="stable")[:n_landmarks]

    def prepare(planned: tuple[View, np.random.Generator]) -> _Kernel:
        view = planned[0].fitted(pool, planned[1])
        points = view(softened)
        return _Kernel(view, NystroemBasis.from_landmarks(points[landmarks], view.gamma, n_threads=1), points)

    kernels = map_threads(prepare, zip(views, rng.spawn(len(views)), strict=True), n_threads)
    own_columns = np.r_[own, features] if task == "classification" else features
    dictionaries = [
        Dictionary.fit(table[is_labelled], columns, uses_references)
        for columns, uses_references in ((own_columns, False), (references, True))
        if len(columns)
    ]
    return _Shared(table, len(pool), kernels, dictionaries, references, softened[:, references])


def _pose(
    column: int, labels: Labels, task: str, encoder: Encoder, scores: Array, shared: _Shared
) -> Target | Outcome:
    """The target to fit or, if its labels cannot judge a change, the outcome that changes no order."""
    fresh = labels.fresh().rows
    can_judge = len(fresh) >= MIN_LABELS and labels.fresh().vary
    if task == "classification":
        return _pose_classes(labels, can_judge, scores, shared.n_pool)
    if not labels.vary or (labels.pairs is not None and not can_judge):
        return Outcome(unchanged(column, encoder.scores), {}, np.zeros(0))
    known = slice(len(fresh) if can_judge else None)
    line = Calibration.fit(column, encoder.scores, scores[labels.rows[known], column], labels.values[known])
    if not can_judge:
        keeps_scale = task == "regression" or not line.is_other_scale
        return Outcome(line.original if keeps_scale else line.head, {}, np.zeros(0))
    n_checked, pairs = min(len(fresh), MAX_CHECKED), None
    if labels.pairs is not None:
        n_checked, position = len(fresh), np.empty(len(scores), dtype=np.intp)
        position[fresh] = np.arange(len(fresh))
        pairs = position[labels.pairs]
    own = shared.table[:, column]
    inner, values = line.inner_part(own[labels.rows], scores[labels.rows, column], labels.values)
    target = ScoreTarget(
        line, values, inner[: len(fresh)], own[: shared.n_pool], n_checked, pairs, task == "regression"
    )
    if scores.shape[1] > 1:  # every view of the other columns also holds this one
        others = np.delete(shared.table[fresh[:n_checked], : scores.shape[1]], column, axis=1)
        process = GaussianProcess(others / np.sqrt(16 * others.shape[1]), n_checked)
        target.blind_estimates.append(process.fit([target.values[:n_checked, None]])[0].held_out[:, 0])
    return target


def _pose_classes(labels: Labels, can_judge: bool, scores: Array, n_pool: int) -> ClassTarget | Outcome:
    classes, fresh = labels.values.astype(np.intp), labels.fresh()
    most = min(MAX_CHECKED, _MAX_CHECKED_CELLS // max(scores.shape[1], 2))
    n_known = min(len(fresh.rows if can_judge else classes), most)
    known = scores[labels.rows[:n_known]], classes[:n_known]
    given = as_given(scores, *known)
    fitted = calibrated(given, scores, *known)
    # Even labels that cannot judge a change can show that the threshold lies elsewhere.
    head = given if fitted.threshold == given.threshold else fitted
    given = given if decides(given, scores) else fitted
    unlabelled = np.delete(scores[:n_pool], labels.rows[labels.rows < n_pool], axis=0)
    if can_judge and not classes_seem_memorised(head, scores[fresh.rows], fresh.values, unlabelled):
        return ClassTarget(given, fitted, classes, scores[fresh.rows], scores[:n_pool], n_known)
    return Outcome(head, {}, np.zeros(head.n_sums))


def _fit_batch(
    shared: _Shared, labelled: Array, batch: dict[int, Target], seed: int, n_threads: int
) -> dict[int, Outcome]:
    """Fit targets that have the same labelled rows, and so share every decomposition."""
    targets = list(batch.values())
    scored = [target for target in targets if isinstance(target, ScoreTarget)]
    n_fresh, n_checked = len(targets[0].level_residual), min(target.n_checked for target in targets)
    widths = [target.outcome.shape[1] for target in targets]

    def regress(kernel: _Kernel) -> tuple[list[Regression], ...]:
        """For each target: levels from labels and from the pool, then residuals, labels and pool scores."""
        features = kernel.basis.transform(kernel.points[labelled], n_threads=1)
        on_all = GaussianProcess(features, n_checked)
        pool = kernel.basis.transform(kernel.points[: shared.n_pool], n_threads=1)[:, :POOL_RANK]
        asked = [target.pool_levels for target in targets] + [target.pool_value for target in scored]
        padding = ((0, features.shape[1] - pool.shape[1]), (0, 0))
        smoothed = [
            replace(fit, coefficients=np.pad(fit.coefficients, padding))
            for fit in smooth_over_pool(pool, features[:n_checked, :POOL_RANK], asked)
        ]
        levels = on_all.fit([target.outcome for target in targets], LEVEL_NOISE)
        if not scored:
            return levels, smoothed, [], [], []
        on_fresh = on_all if n_fresh == len(labelled) else GaussianProcess(features[:n_fresh], n_checked)
        residuals = on_fresh.fit([target.residual for target in scored])
        values = on_all.fit([target.values[:, None] for target in scored])
        return levels, smoothed[: len(targets)], residuals, values, smoothed[len(targets) :]

    with blas_threads(1):
        for source, fits in enumerate(map_threads(regress, shared.kernels, n_threads)):
            view = shared.kernels[source].view
            uses = view.uses_references, view.uses_scores
            for target, *by_level in zip(targets, *fits[:2], strict=True):
                target.level_experts += [Expert(source, *uses, fit) for fit in by_level]
                if isinstance(target, ScoreTarget) and not view.uses_scores:
                    target.blind_votes.append(by_level[0].held_out)
            for target, residual, *replacements in zip(scored, *fits[2:], strict=True):
                target.value_experts.append(Expert(source, *uses, residual))
                if not view.uses_scores:
                    target.blind_estimates.append(replacements[0].held_out[:, 0])
                for fit in replacements:
                    target.add_replacement(Expert(source, *uses, fit))

        for source, dictionary in enumerate(shared.dictionaries, len(shared.kernels)):
            design = dictionary(shared.table[labelled[:n_fresh]])
            if scored:
                residuals = np.hstack([target.residual for target in scored])
                fit = select_columns(design, residuals, np.column_stack([t.own for t in scored]), n_checked)
                for target, part in zip(scored, fit.split([1] * len(scored)), strict=True):
                    target.value_experts.append(Expert(source, dictionary.uses_references, False, part))
            residuals = np.hstack([target.level_residual for target in targets])
            fit = select_columns(design, residuals, np.zeros_like(residuals), n_checked)
            for target, part in zip(targets, fit.split(widths), strict=True):
                target.level_experts.append(Expert(source, dictionary.uses_references, False, part))

        if len(shared.references):
            source = len(shared.kernels) + len(shared.dictionaries)
            outcomes = np.hstack([target.outcome for target in targets])
            fit = match_columns(shared.reference_values[labelled], outcomes, n_checked)
            for target, part in zip(targets, fit.split(widths), strict=True):
                target.level_experts.append(Expert(source, True, True, part))
        return {column: target.fit(seed) for column, target in batch.items()}


def _assemble(encoder: Encoder, shared: _Shared, outcomes: Sequence[Outcome]) -> AutoModel:
    """Join the targets' coefficients, so that each kernel is evaluated once for all of them."""
    terms: list[Term] = []
    starts = np.cumsum([0, *(outcome.head.n_sums for outcome in outcomes)])
    for source in sorted({source for outcome in outcomes for source in outcome.coefficients}):
        users = [
            (start, o.coefficients[source])
            for start, o in zip(starts[:-1], outcomes, strict=True)
            if source in o.coefficients
        ]
        coefficients = np.hstack([block for _, block in users])
        outputs = np.concatenate([start + np.arange(block.shape[1]) for start, block in users])
        needed = coefficients.any(axis=0)
        coefficients, outputs = coefficients[:, needed], outputs[needed]
        if not needed.any():
            continue
        if source < len(shared.kernels):
            kernel = shared.kernels[source]
            terms.append(
                KernelTerm(kernel.view, kernel.basis.landmarks, kernel.basis.factor @ coefficients, outputs)
            )
        elif (position := source - len(shared.kernels)) < len(shared.dictionaries):
            terms.append(SparseTerm(shared.dictionaries[position], coefficients, outputs))
        else:
            terms.append(LinearTerm(shared.references, coefficients, outputs))
    intercept = np.concatenate([outcome.intercept for outcome in outcomes])
    return AutoModel(encoder, tuple(terms), intercept, tuple(outcome.head for outcome in outcomes))
