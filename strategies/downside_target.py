"""Less of the asset as its downside grows."""

import relu_bt as rb
from relu_bt import features as F


class DownsideTarget(rb.SignalStrategy):
    """Aims at a downside deviation of `budget` a bar, without borrowing.

    The signal is the part of the budget that holding everything would leave unused.
    """

    params = {"period": 20, "budget": 0.006}

    def downside(self) -> F.Feature:
        return F.downside_deviation(F.returns(F.close), self.p.period)

    def signal(self) -> F.Feature:
        budget: float = self.p.budget
        if not budget > 0:
            raise rb.InputError(f"budget must be above 0, not {budget}.")
        return budget - self.downside()

    def weight(self, signal: F.Feature) -> F.Feature:
        return F.minimum(self.p.budget / self.downside(), 1)
