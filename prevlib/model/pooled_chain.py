"""Metropolis-Hastings moves for the pooled model, on many short chains (lanes) at once.

Each cell's likelihood is approximated by a Gaussian site. Under that approximation a group's
level and shape, given everything else, are a known linear function of standard normals ``z``.
The chain moves ``z`` and not the level and shape themselves, so when the curve or a scale moves,
every group follows it as the data require. Each move is accepted on the exact posterior density:
poor sites cost speed, never correctness.

Arrays are shaped ``(data set, group, cell, lane)``, with length 1 on any axis they do not vary on.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from prevlib.model.diagnostics import CHAINS
from prevlib.model.likelihood import log_likelihood
from prevlib.model.links import LINKS, Array
from prevlib.model.noise import normal
from prevlib.model.pooled_prior import MARGIN_DF, PooledPrior

_GROUP, _CELL = 1, 2
_BEND = 0.05


def _total(values: Array, axis: int | tuple[int, ...] = _CELL) -> Array:
    return values.sum(axis, keepdims=True)


def _dot(a: Array, b: Array) -> Array:
    return np.einsum("dgkl,dgkl->dgl", a, b)[:, :, None]


def _bend(z: Array) -> tuple[Array, Array]:
    """Give normal noise heavier tails, where a chain would stick. Also return the Jacobian."""
    return z * (1 - 2 * _BEND + _BEND * z * z), 1 - 2 * _BEND + 3 * _BEND * z * z


class Sites:
    """Gaussian sites, in the axes where both they and the shape's prior are diagonal."""

    def __init__(self, precision: Array, shift: Array, shape_root: Array) -> None:
        strength, turn = np.linalg.eigh(shape_root.T @ (precision * shape_root))
        axes, back = shape_root @ turn, turn.mT @ np.linalg.inv(shape_root)
        tables = axes, back, np.maximum(strength, 0)[..., None], axes.mT @ shift, _total(back, -1)
        self.axes, self.back, self.strength, self.shift, self.level = (
            table.astype(precision.dtype) for table in tables
        )

    def pull(self, base: Array) -> Array:
        """Return the sites' gradient at ``base``, the curve plus margins."""
        return self.shift - self.strength * (self.back @ base)


@dataclass
class Conditional:
    """A group's level and shape under the sites, given the scales (s, r)."""

    sites: Sites
    log_scales: Array

    def __post_init__(self) -> None:
        self.s, self.r = np.split(np.exp(self.log_scales), 2, axis=_CELL)
        self.keep = 1 / (1 + self.sites.strength * self.r**2)
        self.lever = self.keep * (self.sites.strength * self.sites.level)
        self.information = self.sites.level.mT @ self.lever  # about the level
        self.damping = 1 / (1 + self.information * self.s**2)

    def score(self, pull: Array) -> Array:
        """Return the gradient in the group's base level, with its level and shape integrated out."""
        return self.damping * (self.sites.level.mT @ (self.keep * pull))

    def gradient(self, pull: Array) -> Array:
        """Return the same gradient for every cell's base, in the sites' axes."""
        return self.keep * pull - self.lever * (self.s**2 * self.score(pull))

    def place(self, pull: Array, z: Array) -> tuple[Array, Array]:
        """Turn ``z`` into level plus shape; also return their log prior density times Jacobian."""
        bent, stretch = _bend(z[:, :, :1])
        level = self.s * self.score(pull) + np.sqrt(self.damping) * bent  # in units of s
        root = np.sqrt(self.keep)
        shape = self.r * (self.keep * pull - self.lever * (self.s * level)) + root * z[:, :, 1:]
        density = (
            _total(np.log(root))
            + (np.log(self.damping * stretch**2) - level**2 - _dot(shape, shape)) / 2
        )
        return self.s * level + self.sites.axes @ (self.r * shape), density


class Chain:
    """The state of all lanes, and the moves that update it."""

    def __init__(
        self,
        rate: Array,
        n_eff: Array,
        covariances: tuple[Array, Array],
        margins: Sequence[Array],
        prior: PooledPrior,
        lanes: int,
        rng: np.random.Generator,
    ) -> None:
        # Single precision is twice as fast, and accurate until the log-likelihood gets large.
        self.real = np.float32 if n_eff.sum(-1).max() < 20_000 else np.float64
        self.rate, self.n_eff = (a[..., None].astype(self.real) for a in (rate, n_eff))
        self.prior, self.rng, self.lanes, self.margins = prior, rng, lanes, margins
        self.members = [sparse.eye_array(m.max() + 1, format="csc")[:, m] for m in margins]
        self.curve_precision = np.linalg.inv(covariances[0])
        self.shape_root = np.linalg.cholesky(covariances[1])
        self.median, self.doubt, self.spread = (
            np.array(pair, self.real)[:, None]
            for pair in (np.log(prior.typical), prior.doubt, prior.spread)
        )
        sets, groups, cells = rate.shape

        # The lanes of one chain share a start, and the chains' starts are dispersed, so R-hat
        # shows a warm-up that was too short (Margossian et al.'s nested R-hat).
        start = np.repeat(self.noise(1, 2)[..., :CHAINS], lanes // CHAINS, axis=-1)
        self.typical = self.median + self.doubt * start
        self.log_scales = self.typical + self.spread * self.noise(groups, 2)
        self.effects = [np.zeros((sets, m.shape[0], 1, lanes), self.real) for m in self.members]

        # The first sites are centred on each cell's rate, shrunk towards its row and column.
        cases, both = self.n_eff * self.rate, (_GROUP, _CELL)
        events = np.minimum(_total(cases, both), _total(self.n_eff - cases, both))
        overall = (_total(cases, both) + 0.2) / (_total(self.n_eff, both) + 0.4)
        guess = special.logit(overall)
        for axis, weight in ((_GROUP, 2), (_CELL, 4), ((), 8)):
            near = special.expit(np.clip(guess, -14, 14))
            extra = weight / (near * (1 - near))
            seen, size = _total(cases, axis), _total(self.n_eff, axis)
            expected = _total(self.n_eff * near, axis)
            guess = guess + np.log((seen + extra * near) / (expected + extra * near))
            guess -= np.log(
                (size - seen + extra * (1 - near)) / (size - expected + extra * (1 - near))
            )
        self.curve = guess.mean(_GROUP, keepdims=True) + np.zeros(lanes, self.real)
        self.level_step = 2 / (1 + events)
        self.scale_step = np.full_like(events, 0.8 / (1 + groups / 20) ** 0.5)
        self.z = self.noise(groups, cells + 1)
        self.fit_sites(special.expit(guess), guess)
        self.move_curve(force=True)

    def noise(self, groups: int, cells: int) -> Array:
        """Draw standard normals for every data set and lane."""
        return normal(self.rng, len(self.rate), groups, cells, self.lanes).astype(
            self.real, copy=False
        )

    def accepts(self, gain: Array) -> Array:
        """Make the Metropolis-Hastings decision on a log ratio."""
        return gain + self.rng.standard_exponential(gain.shape) > 0

    def fit_sites(self, mu: Array, eta: Array) -> None:
        """Match the sites to the likelihood's average slope and curvature over these draws."""
        precision = self.n_eff * (mu * (1 - mu)).mean(-1, keepdims=True)
        slope = self.n_eff * (self.rate - mu.mean(-1, keepdims=True))
        self.sites = Sites(
            precision, slope + precision * eta.mean(-1, keepdims=True), self.shape_root
        )

        # Directions in which the curve's precision stays nearly diagonal as the scales vary.
        back, usual = self.sites.back.astype(float), self.log_scales.mean(-1, keepdims=True)
        matrices = []
        for change in ([[0.0], [0.0]], [[1.0], [0.3]]):
            given = Conditional(self.sites, usual + np.array(change))
            lever = back.mT @ given.lever * given.s * np.sqrt(given.damping)
            matrix = back.mT @ (given.keep * self.sites.strength * back) - lever @ lever.mT
            matrices.append(self.curve_precision + _total(matrix, _GROUP))
        whiten = np.linalg.inv(np.linalg.cholesky(matrices[0])).mT
        directions = whiten @ np.linalg.eigh(whiten.mT @ matrices[1] @ whiten)[1]
        self.prior_curvature = _total(directions * (self.curve_precision @ directions)).mT
        self.directions = directions.astype(self.real)
        self.loadings = (back @ directions).mT.astype(self.real, order="C")
        self.squared_loadings = self.loadings**2 * self.sites.strength.mT
        self.eta, self.density = self.evaluate(
            Conditional(self.sites, self.log_scales), self.base()
        )

    def base(self) -> Array:
        """Return the curve plus each group's margins."""
        return self.curve + sum(e[:, m] for e, m in zip(self.effects, self.margins))

    def evaluate(
        self, given: Conditional, base: Array, pull: Array | None = None, z: Array | None = None
    ) -> tuple[Array, Array]:
        """Return the logits, and each group's exact log density in ``z``."""
        pull = self.sites.pull(base) if pull is None else pull
        eta, density = given.place(pull, self.z if z is None else z)
        eta += base
        return eta, density + _total(
            log_likelihood(LINKS["logit"].log_rates(eta), self.rate, self.n_eff)
        )

    def settle(self, accept: Array, eta: Array, density: Array) -> None:
        """Keep the proposed logits where the move was accepted."""
        self.eta += accept * (eta - self.eta)
        self.density = np.where(accept, density, self.density)

    def curve_prior(self, curve: Array) -> tuple[Array, Array]:
        """Return the curve's log prior density and its gradient."""
        offset = curve - self.prior.mean
        gradient = -self.curve_precision @ offset
        return _dot(offset, gradient) / 2, gradient

    def move_groups(self) -> None:
        """Propose a new ``z`` and nearby scales for every group; each accepts on its own."""
        groups, cells = self.z.shape[1:3]
        z, jolt = self.noise(groups, cells), self.spread * self.noise(groups, 2)
        log_scales = self.typical + 0.8 * (self.log_scales - self.typical) + 0.6 * jolt
        eta, density = self.evaluate(Conditional(self.sites, log_scales), self.base(), z=z)
        accept = self.accepts(density - self.density + (_dot(z, z) - _dot(self.z, self.z)) / 2)
        self.z += accept * (z - self.z)
        self.log_scales = np.where(accept, log_scales, self.log_scales)
        self.settle(accept, eta, density)

        # The typical scales, given every group's own: a conjugate normal update.
        variance = 1 / (self.doubt**-2 + groups * self.spread**-2)
        pull = self.median / self.doubt**2 + _total(self.log_scales, _GROUP) / self.spread**2
        self.typical = variance * pull + np.sqrt(variance) * self.noise(1, 2)

    def move_scales(self, tune: bool) -> None:
        """Random-walk all the scales together, and the overall level if cases are few."""
        jump = self.scale_step * self.doubt * self.noise(1, 2)
        lift = self.level_step * self.noise(1, 1)
        eta, density = self.evaluate(
            Conditional(self.sites, self.log_scales + jump), self.base() + lift
        )
        gain = _total(density - self.density, _GROUP)
        gain -= _total(jump * (self.typical - self.median + jump / 2) / self.doubt**2)
        gain += self.curve_prior(self.curve + lift)[0] - self.curve_prior(self.curve)[0]
        accept = self.accepts(gain)
        self.typical, self.log_scales = (
            self.typical + accept * jump,
            self.log_scales + accept * jump,
        )
        self.curve = self.curve + accept * lift
        self.settle(accept, eta, density)
        if tune:
            self.scale_step *= np.exp(accept.mean(-1, keepdims=True) - 0.35)

    def move_curve(self, force: bool = False) -> None:
        """Propose the curve from its conditional under the sites: a Newton step, plus noise."""
        given, base = Conditional(self.sites, self.log_scales), self.base()
        lever = self.loadings @ given.lever
        curvature = self.squared_loadings @ given.keep - lever**2 * (given.s**2 * given.damping)
        sd = (self.prior_curvature + np.maximum(_total(curvature, _GROUP), 0)) ** -0.5

        def state(curve: Array, pull: Array) -> tuple[Array, Array]:
            log_prior, gradient = self.curve_prior(curve)
            from_groups = _total(self.loadings @ given.gradient(pull), _GROUP)
            return log_prior, sd * (self.directions.mT @ gradient + from_groups)

        old_prior, old_drift = state(self.curve, self.sites.pull(base))
        noise = self.noise(1, sd.shape[_CELL])
        step = old_drift + noise
        jump = self.directions @ (sd * step).astype(self.real)
        pull = self.sites.pull(base + jump)
        new_prior, new_drift = state(self.curve + jump, pull)
        eta, density = self.evaluate(given, base + jump, pull)
        gain = _total(density - self.density, _GROUP) + new_prior - old_prior
        gain += _total(noise**2 - (step + new_drift) ** 2) / 2
        accept = self.accepts(gain) | force
        self.curve = self.curve + accept * jump
        self.settle(accept, eta, density)

    def move_margin(self, index: int) -> None:
        """Update one grouping column's effects. Each of its values accepts on its own."""
        effect, codes = self.effects[index], self.margins[index]
        count = effect.shape[1]

        def by_value(values: Array) -> Array:
            sums = self.members[index] @ values.swapaxes(0, 1).reshape(len(codes), -1)
            return sums.reshape(count, -1, 1, self.lanes).swapaxes(0, 1)

        squares = MARGIN_DF * self.prior.margin**2 + _total(effect**2, _GROUP)
        precision = self.rng.chisquare(MARGIN_DF + count, squares.shape) / squares

        given, base = Conditional(self.sites, self.log_scales), self.base()
        curvature = precision + by_value(given.information * given.damping)
        drift = (by_value(given.score(self.sites.pull(base))) - precision * effect) / curvature**0.5
        noise = self.noise(count, 1)
        jump = ((drift + noise) / curvature**0.5).astype(self.real)
        eta, density = self.evaluate(given, base + jump[:, codes])
        gain = by_value(density - self.density) - precision * jump * (effect + jump / 2)
        accept = self.accepts(gain + (noise**2 - drift**2) / 2)
        effect = effect + accept * jump
        self.settle(accept[:, codes], eta, density)

        # Trade a constant between the effects and the curve. No logit changes: a Gibbs step.
        variance = 1 / (count * precision + self.curve_precision.sum())
        pull = precision * _total(effect, _GROUP) + _total(self.curve_prior(self.curve)[1])
        trade = (variance * pull + np.sqrt(variance) * self.noise(1, 1)).astype(self.real)
        self.effects[index], self.curve = effect - trade, self.curve + trade

    def step(self, tune: bool = False) -> None:
        """Make every move once."""
        self.move_groups()
        self.move_scales(tune)
        self.move_curve()
        for index in range(len(self.margins)):
            self.move_margin(index)

    def warm_up(self, steps: int) -> None:
        """Run towards the posterior, refitting the sites on the way. Afterwards nothing adapts."""
        for _ in range(2):
            recent = []
            for _ in range(steps // 3):
                self.step(tune=True)
                recent = [*recent[-7:], self.eta.copy()]
            eta = np.concatenate(recent[len(recent) // 4 :], axis=-1)
            self.fit_sites(special.expit(eta), eta)
        for _ in range(steps // 3):
            self.step(tune=True)
