"""backtrader Indicators over features."""
