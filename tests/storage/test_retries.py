"""Stores that throttle, go down, or check signatures. The waits are scaled down a hundredfold."""

import json
import os
import subprocess
import sys
import time
from email.utils import formatdate

import botocore.exceptions
import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import dataflow as df
from dataflow.storage import failures, locations, retries
from dataflow.storage.files import Storage
from tests.support.servers import FileServer, Hub
from tests.support.stored import blob, labels, numbered, write_parquet, write_tar

MINUTE = 0.6


@pytest.fixture(autouse=True)
def scaled(monkeypatch):
    for name in ("FIRST_PAUSE", "PATIENCE", "QUIET"):
        monkeypatch.setattr(retries, name, getattr(retries, name) * MINUTE / 60)


@pytest.fixture
def server(tmp_path):
    for n in range(12):
        (tmp_path / f"{n}.jpg").write_bytes(blob(n))
    rows = "".join(f"{n}.jpg,{n}\n" for n in range(12))
    (tmp_path / "list.csv").write_text(f"path,label\n{rows}")
    write_tar(tmp_path / "s.tar", numbered(range(12)))
    with FileServer(tmp_path) as server:
        yield server


def opened(server, name):
    source = df.Manifest if name == "list.csv" else df.TarShards
    dataset = source(f"{server.url}/{name}")
    assert len(dataset) == 12
    return dataset.batch(4)


def fail_for(server, seconds, fault):
    end = time.monotonic() + seconds
    server.faults = lambda path: fault if time.monotonic() < end else None


@pytest.mark.parametrize(
    ("name", "fault", "said"),
    [("list.csv", 429, "limiting"), ("s.tar", 429, "limiting"), ("list.csv", "drop", "failing")],
)
def test_a_minute_of_refusals_loses_no_sample(server, name, fault, said):
    loader = opened(server, name).loader(num_workers=0, on_error="skip")
    fail_for(server, MINUTE, fault)
    with pytest.warns(df.DataflowWarning, match=said):
        assert labels(loader) == list(range(12))
    assert not loader.errors


@pytest.mark.parametrize("on_error", ["skip", "replace"])
@pytest.mark.parametrize("name", ["list.csv", "s.tar"])
def test_an_outage_that_lasts_stops_the_run_before_its_batch(server, name, on_error):
    loader = opened(server, name).loader(num_workers=0, on_error=on_error)
    server.faults = lambda path: (429, {"Retry-After": "3600"}, b"")
    with pytest.raises(df.SampleError, match=r"does not serve.*429.*3,600 s more"):
        next(iter(loader))
    assert not loader.errors
    server.faults = lambda path: None
    resumed = opened(server, name).loader(num_workers=0)
    resumed.load_state_dict(loader.state_dict())
    assert labels(resumed) == list(range(12))


@pytest.mark.filterwarnings("ignore:.*limiting")
def test_retry_after_holds_back_every_request_to_the_store(server):
    times = []
    reply = (503, {"Retry-After": "0.3"}, b"")
    server.faults = lambda path: times.append(time.monotonic()) or (None if times[1:] else reply)
    remote = Storage().remote
    first = remote.read(f"{server.url}/0.jpg")
    while not any(store._paused_until for store in remote._stores.values()):
        time.sleep(0.001)
    assert [remote.read(f"{server.url}/1.jpg").result(), first.result()] == [blob(1), blob(0)]
    assert min(times[1:]) >= times[0] + 0.3
    assert 50 < failures._retry_after({"retry-after": formatdate(time.time() + 60)}) <= 60


def test_one_of_many_web_hosts_is_not_waited_for(server):
    storage = Storage()
    for n in range(9):  # Each user counts as another host.
        storage.read(server.url.replace("//", f"//user{n}:pw@") + "/0.jpg")
    server.faults = lambda path: 429
    with pytest.raises(OSError, match=r"429 \(6 attempts"):
        storage.read(f"{server.url}/0.jpg")


def s3_error(code, status):
    from s3fs.errors import translate_boto_error

    reply = {"Error": {"Code": code}, "ResponseMetadata": {"HTTPStatusCode": status}}
    return translate_boto_error(botocore.exceptions.ClientError(reply, "GetObject"))


@pytest.mark.parametrize(
    ("error", "passing", "throttled"),
    [
        (s3_error("SlowDown", 503), True, True),
        (s3_error("InternalError", 500), True, False),
        (s3_error("ExpiredToken", 400), True, False),
        (s3_error("AccessDenied", 403), False, False),
        (botocore.exceptions.CredentialRetrievalError(provider="a", error_msg="b"), True, False),
        (botocore.exceptions.NoCredentialsError(), False, False),
        (OSError("Forbidden: b/bucket/o\nno access"), False, False),  # As gcsfs raises these two.
        (type("HttpError", (Exception,), {"code": 429})(), True, True),
    ],
)
def test_the_libraries_errors_are_told_apart(error, passing, throttled):
    failure = failures.classify(error, has_answered=False)
    assert (failure.passing, failure.throttled) == (passing, throttled)


def test_a_library_that_retries_is_not_retried(monkeypatch):
    calls = []

    class Failing(MemoryFileSystem):
        def cat_file(self, path):
            calls.append(path)
            raise ConnectionError

    monkeypatch.setitem(sys.modules["fsspec.registry"]._registry, "gs", Failing)
    assert fsspec.get_filesystem_class("gs") is Failing
    with pytest.raises(OSError, match="ConnectionError"):
        Storage().read("gs://bucket/a")
    assert len(calls) == 1


@pytest.mark.parametrize("chain", ["", "simplecache::"])
def test_a_signed_url_arrives_as_it_was_given(server, chain):
    signed = "/%73.tar?Credential=a%2Fb%2fc&Policy=x~%7E_&Signature=%2B+%3D%3A&r=a%3Bb,c"
    moved = (302, {"Location": server.url + signed}, b"")
    server.faults = lambda path: moved if path == "/old.tar" else None if path == signed else 403
    for path in (signed, "/old.tar"):
        dataset = df.TarShards(chain + server.url + path)
        assert labels(dataset.batch(4).loader(num_workers=0)) == list(range(12))
    assert set(server.requests) == {signed, "/old.tar"}


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ("HTTP://host/a b/é 5%.jpg?x=é y#part", "http://host/a%20b/%C3%A9%205%25.jpg?x=%C3%A9%20y"),
        ("http://[::1]:81/a/../b/./c", "http://[::1]:81/b/c"),
        ("https://bücher.example/a//b", "https://xn--bcher-kva.example/a//b"),
    ],
)
def test_only_what_cannot_be_sent_is_escaped(given, sent):
    assert locations.as_sent(given) == sent


HUB_EPOCHS = """
import json, sys, dataflow as df
for line in sys.stdin:
    name, pattern, options = json.loads(line)
    dataset = getattr(df, name)("hf://datasets/me/data/" + pattern, **options)
    print(len(list(dataset.shuffle().loader(num_workers=0))), flush=True)
"""


def test_an_epoch_over_the_hub_fetches_the_dataset_once(tmp_path):
    (folder := tmp_path / "data").mkdir()
    for n in range(2):
        write_tar(folder / f"{n}.tar", numbered(range(80 * n, 80 * n + 80), 20_000))
        write_parquet(folder / f"{n}.parquet", range(80 * n, 80 * n + 80), size=20_000)
    env = {k: v for k, v in os.environ.items() if "HF_" not in k and "proxy" not in k.lower()}
    with Hub(folder) as hub:
        env |= {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path), "HF_HUB_DISABLE_TELEMETRY": "1"}
        env |= {"HF_HUB_DISABLE_XET": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
        env |= {"HTTP_PROXY": hub.url, "HTTPS_PROXY": hub.url, "NO_PROXY": "127.0.0.1"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, "-c", HUB_EPOCHS], env=env, **pipes) as child:

            def times_fetched(name, pattern, **options):
                hub.sent = 0
                print(json.dumps([name, pattern, options]), file=child.stdin, flush=True)
                assert child.stdout.readline() == "160\n"
                return hub.sent / sum(file.stat().st_size for file in folder.glob(pattern))

            assert times_fetched("Parquet", "*.parquet") <= 1.2
            assert times_fetched("TarShards", "*.tar", counts=80) <= 1.2
            assert times_fetched("TarShards", "*.tar") <= 2.2  # The first run makes the indexes.
            assert times_fetched("TarShards", "*.tar") <= 1.2
    assert all(path.startswith("/") for path in hub.requests)  # None came by way of the proxy.
