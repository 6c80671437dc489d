"""Follows the moves that come with unusual volume."""

import relu_bt as rb
from relu_bt import features as F


class VolumeBreakout(rb.SignalStrategy):
    """Long while the heavy-volume bars of the last `hold` rose, on balance.

    Volume is heavy above `multiple` times its mean over the `period` bars before.
    """

    params = {"period": 50, "multiple": 1.2, "hold": 10}

    def signal(self) -> F.Feature:
        threshold = F.volume.mean(self.p.period).lag(1) * self.p.multiple
        surge: F.Feature = F.relu(F.volume - threshold) / threshold
        return (surge * F.returns(F.close)).sum(self.p.hold)
