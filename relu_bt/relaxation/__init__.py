"""Legendre handlers, the enclosure engine and the search. Knows nothing of prices."""
