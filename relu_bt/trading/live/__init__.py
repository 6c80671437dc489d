"""Live runs, with their journal and webhook."""
