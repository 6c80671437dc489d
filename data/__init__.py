"""Daily price samples. README.md gives their origin, terms and flaws."""
