"""Fitting a transport to the log densities of a pilot's draws.

The loss is the Poisson deviance between the posterior's and the transport's importance weights. Like maximum likelihood
it would rather cover too much than too little, but its noise vanishes as the fit becomes exact, so few draws suffice.
"""

from dataclasses import replace

import numpy as np

from bayesdsl.mcmc.evidence import Sample
from bayesdsl.mcmc.target import Flags, Floats, Integers
from bayesdsl.mcmc.transport import LOG_SCALE_REACH, Transport, add_features, feature_count, plain

MOST_STEPS = 25
GOOD_LOSS, POOR_LOSS = 0.002, 0.03
MOST_FULLY_LINEAR = 16
LOG_POWERS = (-1.9, 0.7)
DRAWS_FOR_A_PARAMETER = 5


def draws_to_shape(size: int) -> int:
    return DRAWS_FOR_A_PARAMETER * int(_free(size, _lead_count(size)).sum())


def shaped_anew(centre: Floats, frame: Floats, sample: Sample) -> Transport:
    """A transport fitted from the normal with this centre and frame."""
    order = _by_influence(centre, frame, sample)
    transport, loss = _descend(_plain(centre, frame, order), sample)
    if loss > POOR_LOSS and len(order) > 1:
        # Near the mode, one coordinate stretching another looks just like the other bending the one.
        other, other_loss = _descend(_plain(centre, frame, np.roll(order, -1)), sample)
        return other if other_loss < loss else transport
    return transport


def reshaped(transport: Transport, sample: Sample) -> Transport:
    return _descend(transport, sample)[0]


def _by_influence(centre: Floats, frame: Floats, sample: Sample) -> Integers:
    """The coordinates, those first that most bend or stretch the others."""
    size = len(centre)
    units = np.sqrt((frame**2).sum(axis=1))
    standard = (sample.points - centre) / units
    whitened = np.linalg.solve(frame / units[:, None], standard.T).T
    radii = (whitened**2).sum(axis=1)
    near = radii < size + 5 * np.sqrt(2 * size)
    misfit = np.fmax(sample.log_density + radii / 2, -1e300)[near]
    middle, spread = _middle_and_spread(misfit)
    misfit = np.clip(misfit - middle, -3 * spread, 3 * spread)[:, None]
    standard, whitened = standard[near], whitened[near]
    stretching, bending = (misfit * standard).T @ (whitened**2 - 1), (misfit * (standard**2 - 1)).T @ whitened
    influence = (stretching**2).sum(axis=1) + stretching.sum(axis=1) ** 2 / 2 + (bending**2).sum(axis=1)
    return np.argsort(-influence, kind="stable")


def _plain(centre: Floats, frame: Floats, order: Integers) -> Transport:
    size, leads = len(centre), _lead_count(len(centre))
    units = np.sqrt((frame**2).sum(axis=1))
    triangle = np.empty((size, size))
    triangle[order] = np.linalg.qr((frame / units[:, None])[order].T, mode="r").T
    return plain(centre, triangle * units[:, None], leads)


def _descend(transport: Transport, sample: Sample) -> tuple[Transport, float]:
    """The transport after damped Gauss-Newton steps on the sample, and its loss for each unit of weight."""
    size, units = transport.size, np.abs(transport.frame).max(axis=1, keepdims=True)
    whitened = np.linalg.inv(transport.frame / units) @ ((sample.points - transport.centre).T / units)
    features = np.ones((feature_count(transport.leads), len(sample.points)))
    for lead in range(transport.leads):
        add_features(features, lead, whitened[lead])
    log_weights = np.fmax(sample.log_density - sample.log_proposal, -1e300)
    middle, spread = _middle_and_spread(log_weights)
    # While the fit is far off, a root of the weights keeps more than a handful of draws in play.
    heat = max(1.0, min(spread, 30.0), (np.sort(log_weights)[-8:][0] - middle) / 4)
    wanted = np.exp(np.clip((log_weights - middle) / heat, -60, 6))
    free = _free(size, transport.leads)

    def judge(candidate: Transport, offset: float | None) -> tuple[float, float, Floats, _Pull]:
        pull = _Pull(candidate, whitened, features)
        logs = np.fmax((pull.log_density - sample.log_proposal) / heat, -1e300)
        if offset is None:
            offset = float(np.log(wanted.sum() / np.exp(logs - logs.max()).sum()) - logs.max())
        given = np.exp(np.clip(logs + offset, -60, 30))
        loss = given - wanted * np.maximum(logs + offset, -30) + wanted * (np.log(wanted) - 1)
        return float(emphasis @ loss), offset, given, pull

    emphasis = 1 + np.minimum(np.max(whitened**2, axis=0), 64.0) / 3
    loss, offset, given, pull = judge(transport, None)
    damping, total = 2.0, float(emphasis @ wanted)
    for _ in range(MOST_STEPS):
        trust = emphasis * np.maximum(wanted, given)
        rooted = np.sqrt(np.where(trust > 1e-6, trust, 0.0))
        design = pull.derivatives(free, rooted)
        information, slope = design @ design.T, design @ (rooted * (wanted - given) * emphasis / trust)
        for _ in range(5):
            step = np.linalg.solve(information + damping * np.eye(len(slope)), slope)
            candidate = _stepped(transport, free, heat * step[:-1])
            trial = judge(candidate, offset + float(step[-1]))
            if trial[0] < loss:
                break
            damping = 8 * damping + 0.002 * len(wanted)
        else:
            break
        gain, damping = loss - trial[0], max(damping / 4, 1.0)
        transport, (loss, offset, given, pull) = candidate, trial
        if gain < (0.03 if loss > POOR_LOSS * total else 0.15) * loss or loss < GOOD_LOSS * total:
            break
    return transport, loss / total


class _Pull:
    """Whitened points (size, n) taken back to a standard normal, with the derivatives of their log density."""

    def __init__(self, transport: Transport, whitened: Floats, features: Floats) -> None:
        self._whitened, self._features = whitened, features
        self._right, self._left = np.exp(transport.shape[:, 1:2]), np.exp(transport.shape[:, 2:])
        slope, self._bend = (self._right + self._left) / 2, (self._right - self._left) / 2
        log_scale = np.clip(transport.scale @ features, -LOG_SCALE_REACH, LOG_SCALE_REACH)
        self._shrink = np.exp(-log_scale)
        self._value = (whitened - transport.linear @ whitened - transport.shift @ features) * self._shrink
        self._angle = np.arcsinh(self._value)
        self._root = np.sqrt(1 + self._angle**2)
        self._noise = np.sinh(slope * self._angle + self._bend * (self._root - 1) - transport.shape[:, :1])
        self._rate = slope + self._bend * self._angle / self._root
        self._noise_width, self._value_width = np.sqrt(1 + self._noise**2), np.sqrt(1 + self._value**2)
        terms = np.log(self._noise_width * self._rate / self._value_width) - log_scale - self._noise**2 / 2
        self.log_density = terms.sum(axis=0)

    def derivatives(self, free: Flags, weights: Floats) -> Floats:
        """A weighted row for each free parameter, and a last one for the normalising constant."""
        by_level = self._noise * (1 / self._noise_width - self._noise_width)
        by_angle = by_level * self._rate + self._bend / (self._root * self._root**2 * self._rate)
        by_value = (by_angle - self._value / self._value_width) / self._value_width
        by_shift, by_scale = -by_value * self._shrink, -by_value * self._value - 1
        by_slope = by_level * self._angle + 1 / self._rate
        by_bend = by_level * (self._root - 1) + self._angle / (self._root * self._rate)
        by_shape = [-by_level, (by_slope + by_bend) * (self._right / 2), (by_slope - by_bend) * (self._left / 2)]
        size, count = len(by_shift), len(self._features)
        ones = np.ones((1, by_shift.shape[1]))
        factors = np.fmax(np.fmin(np.concatenate([by_shift, by_scale, *by_shape, ones]), 1e3), -1e3) * weights
        inputs = np.concatenate([np.clip(self._whitened, -1e3, 1e3), self._features, self._features, ones, ones, ones])
        kinds = np.repeat(np.arange(5), [size + count, count, 1, 1, 1])
        rows, columns = np.nonzero(free)
        found: Floats = factors[np.append(kinds[columns] * size + rows, -1)]
        found[:-1] *= inputs[columns]
        return found


def _lead_count(size: int) -> int:
    return min(size - 1, 4) if size <= 6 else 3 if size <= 10 else 2 if size <= 20 else 1


def _free(size: int, leads: int) -> Flags:
    """Which entries of `linear`, `shift`, `scale` and `shape`, side by side, may be other than zero."""
    rows, features = np.arange(size)[:, None], np.arange(feature_count(leads))
    linear = (np.arange(size) < rows) & ((np.arange(size) < leads) | (size <= MOST_FULLY_LINEAR))
    known = features < (np.minimum(rows, leads) + 1) * (np.minimum(rows, leads) + 2) // 2
    is_value, is_square = np.zeros((2, len(features)), bool)
    for lead in range(leads):
        is_value[feature_count(lead)] = is_square[feature_count(lead + 1) - 1] = True
    scale = known & (is_value | (features == 0) | (is_square & (size <= 4)))
    return np.concatenate([linear, known & ~is_value, scale, np.ones((size, 3), bool)], axis=1)


def _stepped(transport: Transport, free: Flags, step: Floats) -> Transport:
    change = np.zeros(free.shape)
    change[free] = step
    size, count = transport.shift.shape
    shape = transport.shape + change[:, -3:]
    shape[:, 1:] = np.clip(shape[:, 1:], *LOG_POWERS)
    return replace(
        transport,
        linear=transport.linear + change[:, :size],
        shift=transport.shift + change[:, size : size + count],
        scale=transport.scale + change[:, size + count : -3],
        shape=shape,
    )


def _middle_and_spread(values: Floats) -> tuple[float, float]:
    """Of the upper half, since the lower half may be impossible points."""
    ordered = np.sort(values[values > -1e299])
    if not len(ordered):
        return 0.0, 1.0
    middle = float(ordered[len(ordered) // 2])
    return middle, float(ordered[int(0.84 * len(ordered))]) - middle + 1e-6
