"""Properties, tried on the same generated examples in every run.

`PROPERTY_DEPTH=50 pytest tests/properties --timeout 0` tries fifty times as many.
"""

import os

from hypothesis import HealthCheck, settings


def seeded(examples):
    return settings(
        max_examples=examples * int(os.environ.get("PROPERTY_DEPTH", 1)),
        derandomize=True,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
