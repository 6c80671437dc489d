"""Looking for the worst path by trial."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from relu_bt.kernels.jit import Floats


class Hunt:
    """It keeps the worst path that it has seen. The same calls always find the same one."""

    def __init__(self, losses: Callable[[Floats], Floats], ends: Floats) -> None:
        self._losses, (self._low, self._high) = losses, ends
        self._random = np.random.default_rng(0)
        self.path, self.loss, self.tried = np.zeros_like(self._low), -np.inf, 0

    def consider(self, paths: Floats) -> Floats:
        paths = np.clip(paths, self._low, self._high)
        losses = np.nan_to_num(self._losses(paths), nan=-np.inf)
        self.tried += len(paths)
        if losses.max() > self.loss:
            self.path, self.loss = paths[losses.argmax()], float(losses.max())
        return losses

    def begin(self, sides: Floats, count: int) -> None:
        """Straight against these positions, then turns and saws, then corners at random."""
        horizon = self._low.shape[-1]
        bars, turns = np.arange(horizon), np.argsort(np.arange(1, horizon) % 2, kind="stable") + 1
        shapes = [bars < 0, bars % 2 == 0, *(bars < turn for turn in turns)]
        rises = [np.broadcast_to(sides[:, None, None] < 0, self._low.shape)]
        rises += [np.broadcast_to(x, self._low.shape) for y in shapes for x in (y, ~y)]
        corners = self._random.random((max(count - len(rises), 0), *self._low.shape)) < 0.5
        paths = np.where(np.concatenate([rises, corners]), self._high, self._low)
        self.consider(np.array([*{path.tobytes(): path for path in paths}.values()][:count]))

    def improve(self, rounds: int, count: int) -> None:
        """Each try changes one asset. The best changes of all assets are then tried together."""
        assets = len(self._low)
        for _ in range(rounds):
            before, least = self.path, self.loss
            changed = self._random.permutation(np.arange(max(count, assets)) % assets)[:count]
            paths = np.repeat(before[None], count, axis=0)
            paths[np.arange(count), changed] = self._varied(before[changed], changed)
            losses, together = self.consider(paths), before.copy()
            better = np.flatnonzero(losses > least)
            if len(set(changed[better].tolist())) > 1:
                for i in better[np.argsort(losses[better], kind="stable")]:
                    together[changed[i]] = paths[i, changed[i]]
                self.consider(together[None])

    def roam(self, rounds: int, count: int) -> None:
        """For one asset: the worst of many paths at random each climb on their own."""
        shares = self._random.uniform(-1.5, 2.5, (16 * count, *self._low.shape)).clip(0, 1)
        paths = self._low + shares * (self._high - self._low)
        losses = self.consider(paths)
        for _ in range(rounds):
            survivors = min(max(len(losses) * 3 // 4, count // 8), count)
            kept = np.argsort(-losses, kind="stable")[:survivors]
            paths, losses = paths[kept], losses[kept]
            parents = np.arange(count) % len(kept)
            tries = self._varied(paths[parents, 0], np.zeros(count, np.intp))[:, None]
            found = self.consider(tries)
            better = np.flatnonzero(found >= losses[parents])
            better = better[np.argsort(found[better], kind="stable")]
            paths[parents[better]], losses[parents[better]] = tries[better], found[better]

    def _varied(self, own: Floats, assets: NDArray[np.intp]) -> Floats:
        """A few of each one's fractions move, by anything from a hair to their whole range."""
        random, low, high = self._random, self._low[assets], self._high[assets]
        chances = random.random(own.shape)
        lowest = chances.min(axis=(1, 2), keepdims=True)
        chosen = chances <= lowest + random.random(lowest.shape) * 2 / own[0].size
        size = 10 ** np.minimum(random.uniform(-3, 1.5, lowest.shape), 0.5)
        steps = chosen * size * random.normal(size=own.shape) * (high - low)
        return np.asarray(np.clip(own + steps, low, high))
