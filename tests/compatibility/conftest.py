import warnings

import pytest

import dataflow as df
from tests.compatibility import data
from tests.compatibility.pipelines import pipelines as make_pipelines


@pytest.fixture(scope="session")
def root(tmp_path_factory):
    """The folder of inputs. Tests leave it as it is."""
    return data.lay_out(tmp_path_factory.mktemp("inputs"))


@pytest.fixture(scope="session")
def pipelines(root):
    return make_pipelines(root)


@pytest.fixture(autouse=True)
def without_advice():
    """Datasets this small draw warnings about padding and mixing, and damaged files do too."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", df.DataflowWarning)
        yield
