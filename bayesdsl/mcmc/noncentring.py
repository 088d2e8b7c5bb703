"""Learning, for each group effect, how much its data say: that sets how far it is non-centred."""

import numpy as np

from bayesdsl.mcmc.metric import Metric
from bayesdsl.mcmc.target import Centring, Floats

# Data this much more precise than the prior, in every draw, leave no funnel to remove.
DOMINANT_DATA = 20.0


class Weights:
    """The stand-in observations of a `Centring`. They start with no precision, which is fully non-centred."""

    def __init__(self, centring: Centring) -> None:
        self.centring = centring
        self.values = np.zeros(2 * centring.coordinates.size)
        self.is_needless = False

    def to_written(self, points: Floats) -> Floats:
        return self.centring.to_written(points.reshape(-1, points.shape[-1]), self.values).reshape(points.shape)

    def from_written(self, points: Floats) -> Floats:
        return self.centring.from_written(points.reshape(-1, points.shape[-1]), self.values).reshape(points.shape)

    def first_metric(self, written: Metric, starts: Floats) -> Metric:
        """Scales for the non-centred coordinates, from a guess at the written ones."""
        scales, effects = written.scales.copy(), self.centring.coordinates
        with np.errstate(all="ignore"):
            scales[effects] = np.fmin(scales[effects] / np.exp(np.median(self.centring.moments(starts)[1], axis=0)), 1)
        return Metric.diagonal(scales)

    def learn(self, points: Floats, gradients: Floats, written: Floats) -> Floats:
        """Refit to points (n, size), their gradients and their written form. Returns each effect's expected scale.

        For a standard normal effect z with gradient g, the likelihood's part of g is g + z, and by Stein's identity
        the mean of g (g + z) is the likelihood's precision for z. With no data both vanish, in every draw.
        """
        effects = self.centring.coordinates
        precisions, observations = self.values.reshape(2, -1)
        with np.errstate(all="ignore"):
            location, log_scale = self.centring.moments(written)
            scale = np.exp(log_scale)
            variance = scale * scale
            tightening = 1 + precisions * variance
            root = np.sqrt(tightening)
            z = precisions * scale * (observations - location) / tightening + points[:, effects] / root
            slope = gradients[:, effects] * root
            pull = slope + z
            trust = variance / tightening**2
            precisions = np.maximum((trust * slope * pull).sum(axis=0) / (trust * variance).sum(axis=0), 0.0)
            tightening = 1 + precisions * variance
            guesses = variance * (location + scale * z) + scale * pull / precisions
            observations = (guesses / tightening).sum(axis=0) / (variance / tightening).sum(axis=0)
        usable = np.isfinite(precisions) & np.isfinite(observations)
        self.values = np.where(usable, [precisions, observations], 0.0).ravel()
        self.is_needless = bool((usable & (tightening.min(axis=0) > DOMINANT_DATA)).all())
        return np.asarray(
            np.sqrt(np.median(variance / tightening, axis=0)) if self.is_needless else np.ones(len(effects))
        )
