"""A Gaussian approximation that lets each group follow the shared parts of the pooled model.

Each cell's likelihood is approximated by a Gaussian *site*. Under that approximation a group's
level and shape, given everything else, are a known function of standard normals ``z``.

Arrays are shaped ``(data set, group, cell, lane)``, with length 1 on any axis they do not vary on.
"""

from functools import cache

import numpy as np
from scipy import special

from prevlib.model.links import Array

GROUP, CELL = 1, 2
_BEND = 0.035


@cache
def _ones(size: int, dtype: np.dtype) -> Array:
    return np.ones((1, size), dtype)


def total(values: Array, axis: int | tuple[int, ...] = CELL) -> Array:
    """Sum over an axis, and keep it."""
    if axis == CELL:  # a product with ones is several times as fast
        return _ones(values.shape[CELL], values.dtype) @ values
    return np.add.reduce(values, axis, keepdims=True)


def dot(a: Array, b: Array) -> Array:
    """Sum a product over the cells."""
    return total(a * b)


def first_guess(cases: Array, n_eff: Array) -> Array:
    """Guess each logit: the overall one, moved towards its column's, its group's and its own."""
    guess = special.logit((total(cases, (GROUP, CELL)) + 0.2) / (total(n_eff, (GROUP, CELL)) + 0.4))
    for axis, doubt in ((GROUP, 2), (CELL, 4), ((), 8)):
        near = special.expit(np.clip(guess, -14, 14))
        seen, size, expected = (total(a, axis) for a in (cases, n_eff, n_eff * near))
        guess = guess + np.log((seen + doubt / (1 - near)) / (expected + doubt / (1 - near)))
        guess -= np.log((size - seen + doubt / near) / (size - expected + doubt / near))
    return guess


class Sites:
    """Sites that match the likelihood's average slope and curvature over the draws ``eta``.

    They are held in the axes where both they and the shape's prior are diagonal.
    """

    def __init__(self, cases: Array, n_eff: Array, eta: Array, shape_root: Array) -> None:
        mu = 1 / (1 + np.exp(-np.maximum(eta, -80)))
        precision = n_eff * (mu * (1 - mu)).mean(-1, keepdims=True)
        shift = cases - n_eff * mu.mean(-1, keepdims=True) + precision * eta.mean(-1, keepdims=True)
        strength, turn = np.linalg.eigh(shape_root.T @ (precision * shape_root))
        axes, back = shape_root @ turn, turn.mT @ np.linalg.inv(shape_root)
        strength, level = np.maximum(strength, 0)[..., None], total(back, -1)
        tables = axes, back, strength, axes.mT @ shift, strength * back, level.mT, strength * level
        self.axes, self.back, self.strength, self.shift, self.stiffness, self.level, self.lever = (
            table.astype(eta.dtype, order="C") for table in tables
        )

    def pull(self, base: Array) -> Array:
        """Return the sites' gradient at ``base``, the curve plus margins."""
        return self.shift - self.stiffness @ base


class Conditional:
    """A group's level and shape under the sites, given the logs of its scales (s, r)."""

    def __init__(self, sites: Sites, log_scales: Array) -> None:
        scales = np.exp(log_scales)
        self.sites, self.s, self.r = sites, scales[:, :, :1], scales[:, :, 1:]
        self.keep = 1 / (1 + sites.strength * self.r**2)
        self.lever = self.keep * sites.lever
        self.information = sites.level @ self.lever  # about the level
        self.damping = 1 / (1 + self.information * self.s**2)

    def forces(self, base: Array) -> tuple[Array, Array]:
        """Return the pull on the cells and on the level, less what the group itself absorbs."""
        kept = self.keep * self.sites.pull(base)
        return kept, self.damping * (self.sites.level @ kept)

    def place(self, forces: tuple[Array, Array], z: Array) -> tuple[Array, Array]:
        """Turn ``z`` into level plus shape. Also return their log prior density times Jacobian."""
        # Bending the level's noise gives it heavier tails, where a chain would otherwise stick.
        first, spread = z[:, :, :1], np.sqrt(self.damping)
        bend = _BEND * first * first
        level = self.s * forces[1] + spread * first * (1 - 2 * _BEND + bend)  # in units of s
        shape = forces[0] - self.lever * (self.s * level)
        shape *= self.r
        shape += np.sqrt(self.keep) * z[:, :, 1:]  # in units of r
        density = np.log(spread * (1 - 2 * _BEND + 3 * bend))
        density += (total(np.log(self.keep) - shape * shape) - level * level) / 2
        shape *= self.r
        departure = self.sites.axes @ shape
        departure += self.s * level
        return departure, density
