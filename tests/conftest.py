import pytest

from dataflow.kernels import native


@pytest.fixture
def use_kernels(monkeypatch):
    """Call it with "auto", "portable" or "python" to choose the path, here and in new workers."""

    def use(path):
        monkeypatch.setenv(native.VARIABLE, path)
        native.extension.cache_clear()

    yield use
    native.extension.cache_clear()
