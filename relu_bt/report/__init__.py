"""Terminal, JSON and HTML views of results. No formula lives here."""
