"""Live feeds: an exchange, JSON lines and a replay."""
