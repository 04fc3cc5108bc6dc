"""Fuzzing of the parsers. `targets` needs only the gate; `python -m tests.fuzz` also needs atheris."""
