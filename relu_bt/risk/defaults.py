"""Defaults that the metrics and the command share. `--help` reads them without loading numpy."""

CONFIDENCE = 0.95
KAPPA_ORDER = 3.0
