"""Ready strategies, written against the public API only."""
