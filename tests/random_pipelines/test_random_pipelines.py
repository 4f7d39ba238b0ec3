import pytest

from tests.random_pipelines.checks import check_seed
from tests.random_pipelines.sources import make_sources


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    return make_sources(tmp_path_factory.mktemp("sources"))


@pytest.mark.parametrize("first", [0, 100, 200])
def test_the_promises_hold(first, sources):
    refusals = [check_seed(seed, sources) for seed in range(first, first + 100)]
    assert refusals.count(None) >= 75, [*filter(None, refusals)]
