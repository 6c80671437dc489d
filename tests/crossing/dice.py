"""Seeded choices."""

import numpy as np


class Dice:
    def __init__(self, *seed):
        self.rng = np.random.default_rng(seed)

    def chance(self, probability):
        return bool(self.rng.random() < probability)

    def pick(self, *values):
        return values[self.rng.integers(len(values))]

    def sometimes(self, probability, *values):
        """One of the values, or else None."""
        value = self.pick(*values)
        return value if self.chance(probability) else None

    def between(self, low, high):
        return int(self.rng.integers(low, high))
