import codecs
import cProfile
import pstats

import pytest

import dataflow as df
from dataflow import ops
from dataflow.config.errors import MAX_BYTES

TEXT = """\
source:
  ImageFolder:
    root: /data/café photos
steps:
  - shuffle
  - batch: 4  # a comment
"""
EXPECTED = df.ImageFolder("/data/café photos").shuffle().batch(4).node
SOURCE = "source: {ImageFolder: x}\n"

SAVED = {
    "utf-8 with a mark": TEXT.encode("utf-8-sig"),
    "utf-16 with a mark": TEXT.encode("utf-16"),
    "utf-16 big-endian": codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
    "utf-16 without a mark": TEXT.encode("utf-16-le"),
    "windows-1252": TEXT.encode("cp1252"),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "cr": TEXT.replace("\n", "\r").encode(),
    "crlf converted twice": TEXT.replace("\n", "\r\r\n").encode(),
    "no last newline": TEXT.rstrip().encode(),
    "ctrl-z": TEXT.encode() + b"\x1a",
    "document marks": f"%YAML 1.2\n---\n{TEXT}...\n---\n".encode(),
    "json": '{\n\t"source": {"ImageFolder": "/data/café photos"},\n'
    '\t"steps": ["shuffle", {"batch": 4}]\n}'.encode(),
}


@pytest.mark.filterwarnings("ignore:.*read as Windows-1252")
@pytest.mark.parametrize("saved", SAVED)
def test_files_as_people_save_them(load, saved):
    assert load(SAVED[saved]).node == EXPECTED


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("encoding", "name"), [("gbk", "猫"), ("cp1252", "café"), ("utf-8", "é")])
def test_a_stated_encoding_is_used(load, encoding, name):
    dataset = load(f"source: {{ImageFolder: /{name}}}".encode(encoding), encoding=encoding)
    assert dataset.node == df.ImageFolder(f"/{name}").node


@pytest.mark.parametrize(("encoding", "words"), [("utf-8", "not utf-8 text"), ("x", "not a text")])
def test_a_wrong_encoding_is_a_config_error(refusal, encoding, words):
    error = refusal(TEXT.encode("cp1252"), encoding=encoding)
    assert words in error.reason and error.file.endswith("config.yaml")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("saved", ["utf-8", "utf-16"])
@pytest.mark.parametrize(("value", "text"), [("x", "x"), ("cp1251", "cp1251"), (None, "null")])
def test_the_keyword_encoding_fills_a_variable_of_that_name(load, saved, value, text):
    config = "variables: {encoding: a}\nsource: {ImageFolder: '/é/${ encoding }'}".encode(saved)
    assert load(config, encoding=value).node == df.ImageFolder(f"/é/{text}").node
    assert load(config).node == df.ImageFolder("/é/a").node


def test_assuming_windows_1252_gives_one_warning(load):
    with pytest.warns(df.DataflowWarning, match="config.yaml is not UTF-8") as caught:
        load(SAVED["windows-1252"])
    assert len(caught) == 1


def test_anchors_and_merges(load):
    dataset = load("""
        crop: &crop {size: 8, scale: [0.5, 1], interpolation: nearest}
        x-other: &other {size: 99, max_attempts: 3}
        shared:
          first: &first [shuffle, {map: Decode}]
        source: {ImageFolder: /x}
        steps:
          - *first
          - map:
              - RandomResizedCrop: *crop
              - RandomResizedCrop: {interpolation: bicubic, <<: [*crop, *other]}
    """)
    crops = [
        ops.RandomResizedCrop(8, (0.5, 1), interpolation="nearest"),
        ops.RandomResizedCrop(8, (0.5, 1), interpolation="bicubic", max_attempts=3),
    ]
    assert dataset.node == df.ImageFolder("/x").shuffle().map(ops.Decode()).map(crops).node


@pytest.mark.parametrize(
    ("text", "line", "key", "words"),
    [
        (TEXT + "steps: []\n", 7, "steps", "duplicate of the one on line 4"),
        (SOURCE + "loader:\n  seed: 1\n  'seed': 2\n", 4, "loader.seed", "line 3"),
        (TEXT.replace("    root", "\troot"), 3, "root", "tab in the indentation"),
        (TEXT.replace("  - batch", "\t- batch"), 6, "batch", "tab in the indentation"),
        (TEXT.replace("  - batch", "  \t- batch"), 6, "batch", "tab in the indentation"),
        (TEXT.replace("ImageFolder:", "ImageFolder:\xa0"), 2, "ImageFolder", "no-break space"),
        (f"```yaml\n{TEXT}```\n", 1, "", "code fence"),
        ("source: {ImageFolder: ${data}/x}\n", 1, "source", "needs quotes"),
        ('source:\n  ImageFolder: "C:\\data"\n', 2, "ImageFolder", "single quotes"),
        (SOURCE + "steps: [shuffle\nloader: {}\n", 3, "loader", "from line 2"),
        (SOURCE + "steps: \x1b[2J\n", 2, "", "'\\x1b'"),
        (SOURCE + "---\n" + SOURCE, 3, "", "second YAML document"),
        (SOURCE + "steps: &a [*a]\n", 2, "", "no complete anchor"),
        ("a: &norm 1\nsteps: *nrom\n", 2, "", "'norm'"),
        (SOURCE + "loader: {<<: 3}\n", 2, "loader.<<", "merges mappings"),
        (SOURCE + "loader: {[a]: 3}\n", 2, "loader", "a key is a list"),
        ("source: !!python/object/apply:os.getcwd []\n", 1, "source", "tag"),
        ("# nothing\n", 1, "", "holds nothing"),
    ],
)
def test_a_mistake_has_its_file_line_and_key(refusal, tmp_path, text, line, key, words):
    error = refusal(text)
    assert (error.file, error.line, error.key) == (str(tmp_path / "config.yaml"), line, key)
    assert words in str(error) and f"config.yaml, line {line}" in str(error)


def test_a_missing_file(tmp_path):
    with pytest.raises(df.ConfigError, match=r"absent\.yaml: the config cannot be read"):
        df.from_yaml(tmp_path / "absent.yaml")


def _chain(first, link, count):
    return first + "".join(link.format(n=n + 1, before=n) for n in range(count))


PAST_THE_LIMITS = {
    "size": (SOURCE + "#" * MAX_BYTES, "1 MB"),
    "brackets": ("source: " + "[" * 400_000, "deeper"),
    "one level too many": (SOURCE + "x-a: " + "[" * 32 + "]" * 32, "deeper"),
    "aliases": (
        _chain("a0: &a0 [x, x]\n", "a{n}: &a{n} [*a{before}, *a{before}, *a{before}]\n", 25),
        "aliases expand",
    ),
    "merges": (
        _chain(
            "a0: &a0 {k: v}\n", "a{n}: &a{n} {{<<: [*a{before}, *a{before}, *a{before}]}}\n", 14
        ),
        "aliases expand",
    ),
    "aliases of a long text": ("a: &a " + "x" * 10_000 + "\nb: [" + "*a," * 200 + "]", "expand"),
    "depth through aliases": (_chain("a0: &a0 [x]\n", "a{n}: &a{n} [*a{before}]\n", 40), "deeper"),
    "variables as text": (
        _chain(
            "source: ${a30}\nvariables:\n  a0: xx\n", "  a{n}: ${{a{before}}}${{a{before}}}\n", 30
        ),
        "variables expand",
    ),
    "variables as lists": (
        _chain(
            "source: ${a25}\nvariables:\n  a0: x\n",
            "  a{n}: ['${{a{before}}}', '${{a{before}}}']\n",
            25,
        ),
        "variables expand",
    ),
    "a chain of variables": (
        _chain("source: ${a2000}\nvariables:\n  a0: x\n", "  a{n}: ${{a{before}}}\n", 2000),
        "deeper",
    ),
}


@pytest.mark.parametrize("case", PAST_THE_LIMITS)
def test_input_past_a_limit_is_refused_at_once(refusal, case):
    text, words = PAST_THE_LIMITS[case]
    with cProfile.Profile() as profile:
        assert words in str(refusal(text))
    assert pstats.Stats(profile).total_calls < 300_000  # Expanding them would take millions.


def test_input_at_the_limits_is_read(load):
    text = SOURCE + "x-a: " + "[" * 31 + "]" * 31 + "\n#"
    assert load(text.ljust(MAX_BYTES, "#")).node.name == "ImageFolder"
