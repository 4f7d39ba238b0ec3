"""URLs: over HTTP, and over S3 as moto serves it."""

import asyncio
import itertools
import json
import logging
import os
import shutil
import traceback
from pathlib import Path

import fsspec
import pytest

import dataflow as df
from dataflow.errors import PlanError
from dataflow.storage import locations, remote_listing, retries
from tests.support.servers import FileServer, Relay
from tests.support.stored import blob, labels, numbered, write_parquet, write_tar

SECRET = "hunter2/hunter2"
NAMES = ["a/0.jpg", "a/1 #%20?.jpg", "a/deep/2.JPG", "b é/3.png", "b é/4+.jpg", "b é/5.jpg"]


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(retries, "FIRST_PAUSE", 0.001)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("served")
    for n, name in enumerate([*NAMES, ".hidden/6.jpg", "a/.7.jpg"]):
        (root / "images" / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "images" / name).write_bytes(blob(n))
    rows = (f"images/{name},{n}\n" for n, name in enumerate(NAMES))
    (root / "list.csv").write_text("path,label\n" + "".join(rows), "utf-8")
    images = [{"id": n, "file_name": f, "height": 1, "width": 1} for n, f in enumerate(NAMES)]
    (root / "coco.json").write_text(json.dumps({"images": images}))
    (root / "stored").mkdir()
    for n in range(2):
        numbers = range(20 * n, 20 * n + 20)
        write_parquet(root / f"stored/{n}.parquet", numbers)
        write_tar(root / f"stored/{n}.tar", numbered(numbers), "w:gz" if n else "w")
    return root


@pytest.fixture(scope="module")
def moto(root):
    """The port of a server whose bucket `data` holds `root`."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        patch.setenv("MOTO_S3_DEFAULT_MAX_KEYS", "2")
        from moto.server import ThreadedMotoServer

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        port = server.get_host_and_port()[1]
        bucket = fsspec.filesystem("s3", **s3_options(f"http://127.0.0.1:{port}"))
        bucket.mkdir("data")
        for file in filter(Path.is_file, root.rglob("*")):
            key = str(file.relative_to(root))
            bucket.call_s3("put_object", Bucket="data", Key=key, Body=file.read_bytes())
        bucket.call_s3("put_object", Bucket="data", Key="images/a/", Body=b"")
        yield port
        server.stop()


def s3_options(endpoint):
    return {"endpoint_url": endpoint, "key": "dummy-key", "secret": SECRET}


@pytest.fixture(params=["http", "s3"])
def served(request, root):
    """A server, a function from a path in `root` to its URL with credentials, and the options."""
    if request.param == "http":
        with FileServer(root, page=2) as server:
            base = server.url.replace("//", "//someone:hunter2@")
            yield server, lambda path: f"{base}/{path}?token=hunter2", {}
    else:
        with Relay(request.getfixturevalue("moto")) as server:
            yield server, "s3://data/{}".format, {"storage_options": s3_options(server.url)}


def batches(dataset, **options):
    with dataset.batch(4).loader(**{"num_workers": 0, **options}) as loader:
        return list(loader)


def test_a_folder_with_paged_listings_is_the_local_folder(root, served):
    server, url, options = served
    local, dataset = df.ImageFolder(root / "images"), df.ImageFolder(url("images"), **options)
    assert dataset.classes == ["a", "b é"]
    assert [image for b in batches(dataset, num_workers=1) for image in b["image"]] == [
        blob(n) for n in range(6)
    ]
    assert any("continuation-token" in path or "from=" in path for path in server.requests)
    dataset.loader().load_state_dict(local.loader().state_dict())


LISTED = {
    "manifest": lambda at, options: df.Manifest(at("list.csv"), **options),
    "coco": lambda at, options: df.Coco(at("images"), at("coco.json"), **options),
    "files": lambda at, options: df.ImageFiles(at("images"), **options),
    "glob": lambda at, options: df.ImageFiles(at("images/**/*"), **options),
}


@pytest.mark.parametrize("source", LISTED)
def test_lists_of_files_are_the_local_ones(root, served, source):
    server, url, options = served
    server.fail_at_first(503)
    dataset = LISTED[source](url, options)
    assert [image for b in batches(dataset) for image in b["image"]] == [blob(n) for n in range(6)]
    dataset.loader().load_state_dict(LISTED[source](root.joinpath, {}).loader().state_dict())


@pytest.mark.parametrize("fault", ["drop", 503, "cut", "short"])
def test_passing_faults_change_nothing(served, fault, tmp_path, monkeypatch):
    server, url, options = served
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    turns = {}
    server.faults = lambda path: next(turns.setdefault(path, itertools.cycle([fault, None])))
    if fault != "short":
        server.fail_at_first(fault, fault)
    images = [
        image for b in batches(df.ImageFolder(url("images"), **options)) for image in b["image"]
    ]
    assert images == [blob(n) for n in range(6)]
    assert labels(batches(df.Parquet(url("stored/*.parquet"), **options))) == list(range(40))
    server.fail_at_first(None, fault, None, fault)
    assert labels(batches(df.TarShards(url("stored/{0..1}.tar"), **options))) == list(range(40))


def all_that_is_said(error):
    causes = [error, getattr(error, "cause", None) or error]
    return "".join(f"{c!r}{vars(c)}{traceback.format_exception(c)}" for c in causes)


@pytest.mark.parametrize(("fault", "attempts"), [(503, 6), ("cut", None), (403, 1), (404, 1)])
def test_a_lasting_fault_names_the_url_without_credentials(served, fault, attempts):
    server, url, options = served
    server.faults = lambda path: fault if "0.jpg" in path and "?list" not in path else None
    dataset = df.ImageFolder(url("images"), with_path=True, **options)
    with pytest.raises(df.SampleError) as caught:
        dataset[0]
    assert caught.value.path == locations.public(url("images")) + "/a/0.jpg"
    assert attempts in (None, sum("a/0.jpg" in path for path in server.requests))
    said = [
        all_that_is_said(caught.value),
        dataset.explain(),
        repr(dataset.node),
        dataset[1]["path"],
    ]
    server.faults = lambda path: fault if fault != "cut" else 500
    for source, name in [(df.Parquet, "0.parquet"), (df.TarShards, "0.tar"), (df.ImageFolder, "")]:
        failing = source(url(f"stored/{name}"), **options)
        with pytest.raises(PlanError, match=f"stored/{name}") as caught:
            failing.loader()
        said += [all_that_is_said(caught.value), repr(failing.node), failing.node.describe()]
    assert not [text for text in said if "hunter2" in text or "someone" in text]


@pytest.mark.parametrize(("executor", "workers"), [("process", 1), ("thread", 1), ("thread", 0)])
def test_reads_run_side_by_side_and_into_the_next_batch(tmp_path, executor, workers):
    (tmp_path / "a").mkdir()
    for n in range(32):
        (tmp_path / f"a/{n}.jpg").write_bytes(b"x")
    with FileServer(tmp_path) as server:
        dataset = df.ImageFolder(server.url)
        len(dataset)
        server.delay = 0.1
        assert len(batches(dataset, executor=executor, num_workers=workers)) == 8
    assert server.most_at_once > 4


def test_index_pages_are_read_as_servers_write_them():
    page = b"""<a href="../">up</a> <a href="?C=M">sort</a> <a href="a/">a/</a>
        <a href="/data/b"><i></i>b/</a> <A HREF='./c%20d.jpg'>c d..&gt;</A> / <a href="/e/">e/</a>
        <a href="http://127.0.0.1:1/data/f&amp;g.jpg">f</a> <a href="//127.0.0.1:2/data/h">h</a>"""

    class Server:
        async_impl = True

        async def _cat_file(self, url):
            return page

    found = asyncio.run(remote_listing.index_page(Server(), "http://127.0.0.1:1/data/", None))
    assert found == ([("a", True), ("b", True), ("c d.jpg", False), ("f&g.jpg", False)], None)


def test_a_server_without_ranges_is_read_and_warned_of(root):
    with FileServer(root, ranges=False) as server, pytest.warns(df.DataflowWarning, match="ranges"):
        for source in (df.Parquet, df.TarShards):
            assert labels(batches(source(f"{server.url}/stored"))) == list(range(40))


def test_a_failed_block_is_not_fetched_again_for_each_of_its_rows(root):
    with FileServer(root) as server:
        dataset = df.TarShards(f"{server.url}/stored/")
        len(dataset)
        server.requests.clear()
        server.faults = lambda path: 503 if path.endswith("1.tar") else None
        assert labels(batches(dataset, on_error="skip")) == list(range(20))
    assert server.requests.count("/stored/1.tar") == retries.ATTEMPTS


def test_a_file_system_that_is_not_asynchronous_works(root, tmp_path):
    archive = shutil.make_archive(tmp_path / "all", "zip", root)
    options = {"storage_options": {"fo": archive}}
    assert len(batches(df.ImageFolder("zip://images", **options))) == 2
    assert labels(batches(df.Parquet("zip://stored/*.parquet", **options))) == list(range(40))


def test_an_unknown_protocol_is_refused():
    with pytest.raises(PlanError, match=r"nosuch://bucket/images cannot be opened"):
        df.ImageFolder("nosuch://me:hunter2@bucket/images").loader()


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://me:p@ss@host:81/a@b/c?sig=1&d", "https://host:81/a@b/c"),
        ("https://token@host/a", "https://host/a"),
        ("http://host:81/a@b", "http://host:81/a@b"),
        ("http://[::1]:81/a@b", "http://[::1]:81/a@b"),
        ("s3://KEY:se/cr+et@bucket/a", "s3://bucket/a"),
        ("simplecache::https://me:pw@host/a?sig=1", "simplecache::https://host/a"),
        ("/data/me:x@y/a?b", "/data/me:x@y/a?b"),
    ],
)
def test_credentials_are_taken_from_urls(url, shown):
    assert locations.shown(url) == shown


def test_braces_expand_as_in_a_shell():
    assert locations.expand_braces("{a,b}-{08..10}") == [
        f"{letter}-{number}" for letter in "ab" for number in ("08", "09", "10")
    ]
    assert locations.expand_braces("{9..11}{x}") == ["9{x}", "10{x}", "11{x}"]
    assert locations.expand_braces("{2..0}" + "{1..1}" * 2000) == [n + "1" * 2000 for n in "210"]
    for pattern in ("{0..99999999999999999999999}", "{a,b}" * 2000, "{0..%s}" % ("9" * 5000)):
        with pytest.raises(df.DataflowError, match="more than"):
            locations.expand_braces(pattern)
