"""In Jupyter's own kernel."""

from jupyter_client.manager import run_kernel

CELL = """
import relu_bt as rb, relu_bt.progress
from relu_bt import features as F

class Mine(rb.SignalStrategy):
    params = {"period": 5}

    def signal(self):
        return F.returns().mean(self.p.period)

relu_bt.progress.BAR_SECONDS = 0
bars = rb.sample("nasdaq")[:300]
rb.sweep(Mine, bars, {"period": [5, 10]})
rb.backtest(Mine, bars, engine="compiled")
"""


def test_a_cell_shows_a_bar_that_goes_away_and_then_its_result():
    messages = []
    with run_kernel() as client:
        reply = client.execute_interactive(CELL, output_hook=messages.append, timeout=200)
    assert reply["content"]["status"] == "ok", reply["content"]
    *bars, cleared, result = (
        message["content"]["data"]["text/html"]
        for message in messages
        if "data" in message["content"]
    )
    assert 'Sweeping <progress value="2" max="2"></progress> 2/2' in bars
    assert cleared == ""
    assert "<svg" in result
    assert "buy and hold" in result
