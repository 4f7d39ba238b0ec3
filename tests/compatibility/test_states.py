"""A state that a release saved delivers exactly the rest of its epoch.

This holds even where a later release gives the same pipeline another order in a fresh epoch, so
these expectations are kept apart from those of test_batches.py, and are never recorded again.
"""

import pytest

from tests.compatibility import releases
from tests.compatibility.changes import added_columns
from tests.compatibility.digests import rest_of_epoch


@pytest.mark.parametrize("release, name, cases", releases.entries("states.json"))
def test_a_state_delivers_the_rest_of_its_epoch(release, name, cases, pipelines):
    dataset, options = pipelines[name]
    for case in cases:
        resumed = {**options, "world_size": case["world_size"]}
        assert (
            rest_of_epoch(dataset, case["state"], added_columns(release, name), **resumed)
            == case["rest"]
        )
