import textwrap

import pytest

import dataflow as df


@pytest.fixture
def load(tmp_path):
    """Loads text, or bytes, as the file config.yaml of the test's folder."""

    def load(text, **arguments):
        path = tmp_path / "config.yaml"
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        return df.from_yaml(path, **arguments)

    return load


@pytest.fixture
def refusal(load):
    """The error that loading gives."""

    def refusal(text, **arguments):
        with pytest.raises(df.ConfigError) as caught:
            load(text, **arguments)
        return caught.value

    return refusal


@pytest.fixture
def read_op(load):
    def read_op(text, **arguments):
        config = f"source: {{ImageFolder: x}}\nsteps:\n  - map:\n      - {text}\n"
        (op,) = load(config, **arguments).node.ops
        return op

    return read_op
