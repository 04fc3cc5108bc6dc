"""The `advisor-gate` commands."""
