"""Long while recent gains outweigh recent losses."""

import relu_bt as rb
from relu_bt import features as F


class GainLoss(rb.SignalStrategy):
    """Holds the asset while its mean gain exceeds `loss_aversion` times its mean loss."""

    params = {"period": 50, "loss_aversion": 1.0}

    def signal(self) -> F.Feature:
        r = F.returns(F.close)
        gain, loss = F.relu(r).mean(self.p.period), F.relu(-r).mean(self.p.period)
        aversion: float = self.p.loss_aversion
        return gain - aversion * loss
