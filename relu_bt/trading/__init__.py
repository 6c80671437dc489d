"""Strategies, analyzers, backtests, sweeps and live runs."""
