"""A hierarchy with its group effects integrated out: the lower level of the two-level independence sampler.

Given the rest, each group's effects get a normal approximation. Where that is exact they are drawn from it. Elsewhere
each group is integrated by a few randomly shifted, heavy-tailed nodes, one of which is then chosen by its weight. The
product of those integrals is unbiased, so the chain is exact (Andrieu and Roberts 2009), and because each group is
weighed on its own, neither its tails nor the acceptance rate suffer as groups are added.
"""

from dataclasses import dataclass

import numpy as np

from bayesdsl.mcmc.context import Context
from bayesdsl.mcmc.surface import Scored, Surface, possible
from bayesdsl.mcmc.target import Floats, Groups, Target

VALUES_IN_A_PIECE = 30_000
MOST_NEWTON_STEPS = 60
SEARCH_TOLERANCE = 1e-6
PROPOSAL_TOLERANCE = 1.5
# Below this share of its own size, an effect's spread is lost in rounding.
RESOLUTION = 1e-12
TOLERABLE_NOISE = 0.1
LOG_TWO_PI = float(np.log(2 * np.pi))

Triangle = list[list[Floats]]


@dataclass(frozen=True)
class Lattice:
    """Nodes `i * generator / count` in the unit cube, and the width that suits a standard normal best."""

    count: int
    generator: tuple[int, ...]
    width: float


LATTICES = {
    1: [Lattice(count, (1,), 2.05) for count in (2, 3, 5, 8)],
    2: [Lattice(5, (1, 2), 2.0), Lattice(8, (1, 3), 2.0), Lattice(13, (1, 5), 2.0), Lattice(21, (1, 8), 2.0)],
    3: [Lattice(7, (1, 2, 3), 1.25), Lattice(14, (1, 3, 5), 1.9), Lattice(38, (1, 7, 11), 2.0)],
}


def can_integrate(groups: Groups) -> bool:
    """A conditional that is not log-concave may have a second mode that no node would reach."""
    return groups.exactly_normal or (groups.log_concave and groups.coordinates.shape[1] in LATTICES)


class Marginal(Surface):
    """The density of all but the group effects: by Laplace's method in `density`, and without bias in `score`."""

    def __init__(self, context: Context, target: Target, groups: Groups) -> None:
        super().__init__(context, target)
        self._groups = groups
        self._full_size = self.size
        self._blocks = groups.coordinates
        outside = np.ones(self.size, bool)
        outside[self._blocks] = False
        self.coordinates = np.flatnonzero(outside)
        self.has_gradient = False
        self._step_cost = 3 * self.cost + 60.0 * self._blocks.size * self._blocks.shape[1]
        self.cost = self._step_cost * (1.5 if groups.exactly_normal else 4)
        self._lattice = None if groups.exactly_normal else LATTICES[self._blocks.shape[1]][0]
        # Newton's method starts from a linear guess at the effects: anchor + (point - origin) @ response.
        self._origin, self._anchor = np.zeros(self.size), np.zeros(self._blocks.shape)
        self._response: Floats | None = None

    @property
    def score_cost(self) -> float:
        nodes = 1 if self._lattice is None else self._lattice.count
        return self._step_cost + nodes * (self.target.cost + 150.0 * self._blocks.size)

    def from_written(self, points: Floats) -> Floats:
        return points[:, self.coordinates]

    def settle(self, point: Floats, frame: Floats) -> None:
        if self._lattice is None:
            return
        means = self._conditional(self._embed(np.concatenate([point[None], point + frame.T, point - frame.T])), 1e-3)[0]
        if np.isfinite(means).all():
            ahead, behind = np.split(means[1:].reshape(2 * self.size, self._blocks.size), 2)
            self._origin, self._anchor = point, means[0]
            self._response = np.linalg.solve(frame.T, (ahead - behind) / 2)
        rng = self.context.stream()
        around = np.tile(point + rng.standard_normal((16, self.size)) @ frame.T, (2, 1))
        for self._lattice in LATTICES[self._blocks.shape[1]]:  # noqa: B020
            gaps = self.score(around, rng).log_estimate - self.score(around, rng).log_estimate
            if np.mean(np.nan_to_num(gaps) ** 2) / 2 < TOLERABLE_NOISE:
                return

    def score(self, points: Floats, rng: np.random.Generator) -> Scored:
        half = len(points) // 2
        pairs = np.stack([points[:half], points[half:]], axis=1)
        step = max(1, min(VALUES_IN_A_PIECE // (2 * self._full_size), int(1e8 / self.score_cost)))
        written, found = np.empty((2, half, self._full_size)), np.empty((2, 2, half))
        for start in range(0, half, step):
            part = slice(start, start + step)
            rest = pairs[part].transpose(1, 0, 2)
            full = self._embed(rest.reshape(2 * rest.shape[1], self.size))
            found[:, :, part] = np.reshape(self._complete(full, rng), (2, 2, -1))
            written[:, part] = full.reshape(2, -1, self._full_size)
        self.spent += len(points) * self.score_cost
        return Scored(written.reshape(len(points), -1), found[0].ravel(), possible(found[1].ravel()))

    def _density(self, points: Floats) -> Floats:
        found = np.empty(len(points))
        step = max(1, 4 * VALUES_IN_A_PIECE // self._full_size)
        for start in range(0, len(points), step):
            full = self._embed(points[start : start + step])
            means, root = self._conditional(full, SEARCH_TOLERANCE)
            found[start : start + step] = self._laplace(full, means, root)[1]
        return found

    def _embed(self, points: Floats) -> Floats:
        full = np.empty((len(points), self._full_size))
        full[:, self.coordinates] = points
        if self._response is None:
            self._put(full, self._anchor[None])
        else:
            self._put(full, self._anchor + ((points - self._origin) @ self._response).reshape(-1, *self._blocks.shape))
        return full

    def _put(self, full: Floats, effects: Floats) -> None:
        full[..., self._blocks] = effects

    def _conditional(self, full: Floats, tolerance: float) -> tuple[Floats, Triangle]:
        """Each block's mode and the Cholesky factor of its precision, by Newton steps from the effects in `full`."""
        here = full[:, self._blocks]
        slope, bend = self._groups.curvature(full)
        root = _cholesky(bend)
        step, gain = _newton(root, slope)
        means = here + step
        rows = np.flatnonzero(~(gain.max(axis=1) < tolerance**2)) if self._lattice else np.arange(0)
        full, here, step, gain = full[rows], here[rows], step[rows], gain[rows]
        for _ in range(MOST_NEWTON_STEPS):
            alive = np.isfinite(gain.sum(axis=1))
            if not alive.all():
                rows, full, here, step, gain = rows[alive], full[alive], here[alive], step[alive], gain[alive]
            if not len(rows):
                break
            self._put(full, here + step)
            slope, bend = self._groups.curvature(full)
            new_root = _cholesky(bend)
            new_step, new_gain = _newton(new_root, slope)
            # A block whose slope has turned sharply against its step has overshot, and tries a shorter one.
            overshot = ~(np.einsum("ngk,ngk->ng", slope, step) > -0.6 * gain - 1e-12) | ~np.isfinite(new_gain)
            here = np.where(overshot[..., None], here, here + step)
            step = np.where(overshot[..., None], 0.3 * step, new_step)
            gain = np.where(overshot, 0.3 * gain, new_gain)
            means[rows] = here + step
            for line, new_line in zip(root, new_root, strict=True):
                for entry, new_entry in zip(line, new_line, strict=True):
                    entry[rows] = np.where(overshot, entry[rows], new_entry)
            going = (overshot | (gain >= tolerance**2)).any(axis=1)
            rows, full, here, step, gain = rows[going], full[going], here[going], step[going], gain[going]
        return means, root

    def _laplace(self, full: Floats, means: Floats, root: Triangle) -> tuple[Floats, Floats]:
        """The joint log density at the blocks' modes, and Laplace's integral around them."""
        self._put(full, means)
        top = self.target.batch_density(full)
        return top, top + self._blocks.size * LOG_TWO_PI / 2 - _log_determinant(root)

    def _complete(self, full: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Draw the effects into `full`, mirrored in its second half. Returns the log density and the log estimate."""
        means, root = self._conditional(full, PROPOSAL_TOLERANCE)
        half, (groups, effects) = len(full) // 2, self._blocks.shape
        if self._lattice is None:
            top, estimate = self._laplace(full, means, root)
            noise = rng.standard_normal((effects, half, groups))
            self._put(full, means + _unwhiten(root, np.concatenate([noise, -noise], axis=1)))
            return top - np.tile(np.einsum("kng,kng->n", noise, noise), 2) / 2, estimate
        count = self._lattice.count
        nodes, spacing = _nodes(self._lattice, rng.random((effects, 1, half, groups)))
        candidates = means + _unwhiten(root, np.concatenate([nodes, -nodes], axis=2))
        spread = np.repeat(full[None], count, axis=0)
        self._put(spread, candidates)
        shared, own = self._groups.densities(spread.reshape(-1, self._full_size))
        shared, own = shared[: len(full)], np.fmax(own.reshape(count, -1, groups), -1e300)
        highest = own.max(axis=0)
        weights = np.exp(own - highest)
        weights.reshape(count, 2, half, groups)[...] *= spacing[:, None]
        for node in range(1, count):
            weights[node] += weights[node - 1]
        cut = np.tile(rng.random((half, groups)), (2, 1)) * weights[-1]
        chosen, chosen_own = candidates[0], own[0]
        for node in range(1, count):
            later = weights[node - 1] < cut
            chosen = np.where(later[..., None], candidates[node], chosen)
            chosen_own = np.where(later, own[node], chosen_own)
        self._put(full, chosen)
        estimate = shared + (highest + np.log(weights[-1])).sum(axis=1) - _log_determinant(root)
        lost = ~((np.abs(means[..., 0]) * root[0][0]).max(axis=1) < 1 / RESOLUTION)
        if lost.any():
            # So narrow a conditional is its normal prior, for which Laplace's method is exact.
            estimate[lost] = self._laplace(full[lost], means[lost], [[each[lost] for each in row] for row in root])[1]
        return shared + chosen_own.sum(axis=1), estimate


def _nodes(lattice: Lattice, shifts: Floats) -> tuple[Floats, Floats]:
    """Nodes (effects, count, n, groups) with tails like Student's t with 4 degrees, and the volume each stands for."""
    offsets = np.outer(lattice.generator, np.arange(lattice.count)) % lattice.count / lattice.count
    shifted = shifts + offsets[:, :, None, None]
    centred = 2 * (shifted - np.floor(shifted)) - 1
    squared = centred * centred
    inverse = 2 / np.maximum(1 - squared, 1e-16)
    stretch = lattice.width * np.sqrt(np.sqrt(inverse))
    spacing = stretch * (2 + 0.5 * squared * inverse)
    return centred * stretch, spacing.prod(axis=0) / lattice.count


def _cholesky(matrices: Floats) -> Triangle:
    """Factors of many tiny matrices, an entry at a time, which is far faster than a matrix at a time."""
    root: Triangle = []
    for row in range(matrices.shape[-1]):
        root.append([])
        for column in range(row + 1):
            rest = matrices[..., row, column]
            for left, right in zip(root[row], root[column][:column], strict=True):
                rest = rest - left * right
            root[row].append(np.sqrt(rest) if row == column else rest / root[column][column])
    return root


def _newton(root: Triangle, slope: Floats) -> tuple[Floats, Floats]:
    """Newton's step (n, groups, effects), and its squared length in standard deviations (n, groups)."""
    whitened = np.empty((len(root), *slope.shape[:2]))
    for row, line in enumerate(root):
        rest = slope[..., row]
        for column in range(row):
            rest = rest - line[column] * whitened[column]
        np.divide(rest, line[row], out=whitened[row])
    return _unwhiten(root, whitened), np.einsum("kng,kng->ng", whitened, whitened)


def _unwhiten(root: Triangle, standard: Floats) -> Floats:
    """From standard values (effects, ..., groups) to steps (..., groups, effects) with the precision of `root`."""
    steps = np.empty((*standard.shape[1:], len(root)))
    for row in reversed(range(len(root))):
        rest = standard[row]
        for later in range(row + 1, len(root)):
            rest = rest - root[later][row] * steps[..., later]
        np.divide(rest, root[row][row], out=steps[..., row])
    return steps


def _log_determinant(root: Triangle) -> Floats:
    total: Floats = np.sum([np.log(line[-1]).sum(axis=1) for line in root], axis=0)
    return total
