"""Steps that a config writes as other loaders' options."""

import pytest

import dataflow as df

SOURCE = "source: {RandomData: {length: 4, schema: {x: [uint8, []]}}}\n"


@pytest.fixture
def read(tmp_path):
    def from_text(text):
        (tmp_path / "a.yaml").write_text(SOURCE + text)
        return df.from_yaml(tmp_path / "a.yaml")

    return from_text


@pytest.mark.parametrize("value", ["true", "False", "yes"])
@pytest.mark.parametrize(
    ("name", "text"),
    [("shuffle", "{}"), ("with_index", "{}"), ("FlipX", "{{map: [{}]}}")],
)
def test_a_switch_is_refused_with_advice_that_works(read, name, text, value):
    with pytest.raises(df.ConfigError, match=rf"line 2.*not switched on or off.*\n.*just `{name}`"):
        read(f"steps: [{text.format(f'{name}: {value}')}]")
    assert (
        name.replace("_", "").lower()
        in read(f"steps: [{text.format(name)}]").node.describe().lower()
    )


@pytest.mark.parametrize(
    "text", ["shuffle: true", "loader: {shuffle: true}", "steps: [batch: {n: 2, shuffle: true}]"]
)
def test_shuffle_as_an_option_points_to_the_step(read, text):
    with pytest.raises(df.ConfigError, match="list `- shuffle` under `steps`"):
        read(text)


def test_a_cache_in_a_folder_named_true_is_warned_of(read):
    with pytest.warns(df.DataflowWarning, match="line 2.*name of the cache's folder"):
        assert read("steps: [cache: true]").node.path.endswith("true")
