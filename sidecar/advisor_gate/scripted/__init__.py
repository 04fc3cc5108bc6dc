"""Stand-ins for models and an agent, for the demo and the tests.

Nothing here uses the gate's own `protocols`, so a misreading of a wire format cannot hide on both sides.
"""
