import dataclasses
import fcntl
import gc
import os
import pty
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
import termios
import time
from contextlib import suppress
from importlib import metadata

import pytest

import dataflow as df
from dataflow.cli import pipeline_args
from dataflow.cli.commands import dataflow
from dataflow.host import machine
from dataflow.kernels import native
from dataflow.runtime.options import Options
from tests.support.pipelines import training_ops

INLINE = ("--num-workers", 0)
MODULE = [sys.executable, "-m", "dataflow"]


@pytest.mark.parametrize("name", dataflow.commands)
def test_help(command, name):
    assert f"\n  {name} " in command("--help").out
    result = command(name, "--help")
    assert result.status == 0 and "--json" in result.out


def test_every_loader_option_is_a_flag(command):
    text = command("run", "--help").out
    assert all(f"--{f.name.replace('_', '-')} " in text for f in dataclasses.fields(Options))
    assert "process|thread|ray" in text


def test_run_without_an_argument_generates_images_and_removes_them(command, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(pipeline_args, "_PHOTOS_PER_CLASS", 2)
    result = command("run", "--epochs", 2, *INLINE)
    assert result.status == 0 and str(tmp_path) in result.out
    for words in ("RandomCropDecodeResize", "epoch 2: 8 samples", "Rate: "):
        assert words in result.out
    assert not list(tmp_path.iterdir())


def test_the_encoding_flag_is_apart_from_a_variable_of_that_name(command, config):
    path = config("")
    path.write_bytes(path.read_bytes() + "steps: [rename: {label: '猫${encoding}'}]".encode("gbk"))
    result = command("explain", path, "--encoding", "gbk", "--set", "encoding=x", "--json")
    assert "猫x" in result.json["after"]["columns"] and not result.err


def test_a_guessed_encoding_names_the_flag_only_for_a_config(command, config, tmp_path):
    path = config("")
    path.write_bytes(path.read_bytes() + "# Le café est très bon".encode("cp1252"))
    warning = command("explain", path).err
    assert "Pass --encoding cp1252" in warning and "encoding=" not in warning
    (tmp_path / "list.csv").write_bytes("path,label\na.jpg,café très\n".encode("cp1252"))
    path.write_text("source: {Manifest: list.csv}")
    assert "Pass encoding='cp1252'" in command("run", path, "--num-workers", 0).err


def test_run_counts_samples_and_batches(command, config):
    path = config("steps: [batch: '${n}']\nloader: {num_workers: 1, executor: thread}")
    result = command("run", path, "--set", "n=5", "--epochs", 2, "--json").json
    assert (result["samples"], result["batches"], result["workers"]) == (24, 6, 1)
    assert result["samples_per_second"] == pytest.approx(24 / result["seconds"])
    result = command("run", path, "--set", "n=5", "--batches", 2, "--json", *INLINE).json
    assert (result["samples"], result["batches"], result["workers"]) == (10, 2, 0)


def test_run_shards_by_its_flags(command, config):
    result = command("run", config(""), "--rank", 1, "--world-size", 3, "--json", *INLINE)
    assert result.json["samples"] == 4


def test_a_damaged_file_stops_a_run_unless_it_is_skipped(command, own_folder):
    (own_folder / "a" / "\x1b[31m\nred.jpg").write_text("not a picture")
    result = command("run", own_folder, *INLINE)
    assert result.status == 1 and r"a/\x1b[31m\nred.jpg: Decode failed" in result.err
    assert "--on-error skip" in result.err and "loader(" not in result.err
    result = command("run", own_folder, "--on-error", "skip", "--json", *INLINE)
    assert (result.status, result.json["samples"], len(result.json["errors"])) == (0, 12, 1)


def test_explain_is_the_datasets(command, folder):
    expected = df.ImageFolder(folder).shuffle().map(training_ops(224)).batch(32)
    assert command("explain", folder, *INLINE).out == expected.explain(num_workers=0) + "\n"
    result = command("explain", folder, "--json").json
    assert result["before"]["children"][0]["ops"][:2] == ["Decode", "RandomResizedCrop"]
    assert "RandomCropDecodeResize" in result["after"]["children"][0]["ops"][0]
    assert "TensorOpFusionPass" in [rewrite["pass"] for rewrite in result["rewrites"]]
    assert "RandomCropDecodeResize" not in command("explain", folder, "--no-optimize").out


def test_a_flag_that_is_not_given_leaves_the_configs_value(command, config):
    path = config("steps: [map: [Decode, RandomResizedCrop: 8]]\nloader: {optimize: false}")
    assert "RandomCropDecodeResize" not in command("explain", path).out
    assert "RandomCropDecodeResize" in command("explain", path, "--optimize").out


def test_import_needs_its_flag(command, config):
    path = config("steps: [map: [Decode, numpy.flipud]]")
    assert "--allow-import" in command("explain", path).err
    assert "flipud" in command("explain", path, "--allow-import").out


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("run {tmp}/absent", "there is no file or folder"),
        ("run {tmp}/empty", "no images"),
        ("run {folder}/a/000.jpg", "is one image"),
        ("run {tmp}/binary", "check that this is a config"),
        ("run {config}", "line 2, at steps[0]: there is no step 'shufle'"),
        ("check {config}", "line 2"),
        ("run {config} --set novalue", "name=value"),
        ("run {folder} --set a=1", "no variables"),
        ("run {folder} --num-workers many", "a whole number"),
        ("run {folder} --executor thraed", "'thread'"),
        ("run {folder} --rank 1", "go together"),
        ("run {folder} --epochs 0", "--epochs"),
        ("preview {folder} -o {tmp}/sheet.txt", "no image format"),
        ("preview {folder} -o {tmp}/absent/sheet.png", "absent/sheet.png"),
        ("preview {folder} -n 5000", "at most"),
        ("preview {folder} --tile 99999", "smaller tiles"),
        ("preview {folder} -o {tmp}/sheet.h5", "no image format"),
        ("profile {folder} --seconds nan", "seconds"),
        ("profile {folder} --trace {tmp}/absent/t.json", "its folder does not exist"),
        ("profile {folder} --trace {tmp}", "it is a folder"),
    ],
)
def test_a_mistake_gets_a_message_and_status_2(command, config, folder, tmp_path, arguments, words):
    (tmp_path / "empty").mkdir()
    shutil.copy(folder / "a" / "000.jpg", tmp_path / "binary")
    places = {"tmp": tmp_path, "folder": folder, "config": config("steps: [shufle]")}
    result = command(*(word.format(**places) for word in arguments.split()))
    assert (result.status, result.out) == (2, "") and words in result.err


@pytest.mark.parametrize("name", ["run", "explain", "preview", "profile"])
@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ("- rename: {imgae: x}", "line 4, at steps[1]: there is no column 'imgae'"),
        ("- concat: {ImageFolder: absent}", "line 4, at steps[1].concat.ImageFolder: the folder"),
        (
            "- map:\n  - Decode\n  - Normalize: {mean: [0, 0], std: [1, 1]}\n  - FlipX",
            "line 6, at steps[1].map[1]: Normalize",
        ),
        ("- map: {ops: [Decode], columns: photo}", "line 4, at steps[1]: there is no column"),
    ],
)
def test_a_plan_that_cannot_run_is_traced_to_its_line(command, config, name, steps, words):
    result = command(name, config(f"steps:\n- shuffle\n{steps}"))
    assert result.status == 2 and words in result.err


class Unmeasurable:
    def __len__(self):
        raise RuntimeError("no length")

    def __getitem__(self, index):
        return {"x": index}


def test_an_exception_in_imported_code_is_a_message(command, tmp_path):
    path = tmp_path / "config.yaml"
    path.write_text(f"source: {{FromSequence: {{import: {__name__}.Unmeasurable, args: {{}}}}}}")
    result = command("run", path, "--allow-import")
    assert result.status != 0 and "RuntimeError: no length" in result.err


def test_subfolders_without_images_make_no_classes(command, folder, tmp_path):
    shutil.copy(folder / "a" / "000.jpg", tmp_path)
    (tmp_path / "labels").mkdir()
    (tmp_path / "labels" / "000.txt").touch()
    assert command("run", tmp_path, "--json", *INLINE).json["samples"] == 1


def test_a_closed_pipe_ends_the_command_quietly():
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*MODULE, "schema"], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")


def test_debug_lets_the_error_out(command, config):
    with pytest.raises(df.ConfigError):
        command("--debug", "run", config("steps: [shufle]"))


def test_info(command):
    result = command("info", "--json").json
    assert result["versions"]["numpy"] == metadata.version("numpy")
    assert result["usable_cores"] == machine.usable_cores()
    assert result["vector_path"] == native.vector_path()
    assert result["decoder"] in command("info").out
    names = command("info", "--names", "--json").json
    assert "ImageFolder" in names["sources"] and "batch" in names["steps"]
    assert set(names["ops"]) == set(df.ops.modes())


def test_version(command):
    version = command("info", "--json").json["versions"]["dataflow"]
    assert command("--version").out == f"dataflow {version}\n"


def test_schema(command):
    assert command("schema").json["required"] == ["source"]


def test_a_terminal_gets_a_progress_bar_and_ctrl_c_gets_no_traceback(config):
    reading, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    path = config("steps: [map: Decode]\nloader: {num_workers: 1}")
    process = subprocess.Popen(
        [*MODULE, "run", path, "--epochs", "1000000", "--json"],
        stderr=terminal,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    os.close(terminal)
    shown = b""
    try:
        while b"epoch 2/" not in shown:
            shown += os.read(reading, 4096)
        os.killpg(process.pid, signal.SIGINT)
        with suppress(OSError):
            while more := os.read(reading, 4096):
                shown += more
        assert process.wait(60) == 130
    finally:
        process.kill()
        os.close(reading)
    assert b"0/12" in shown and b"Interrupted." in shown and b"Traceback" not in shown


def test_ctrl_c_during_a_finalizer_still_ends_the_command(command, folder, monkeypatch, request):
    class Interrupted:
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    def epochs(*arguments):
        Interrupted()
        for _ in range(3000):
            time.sleep(0.01)
        return []

    before, hook = signal.signal(signal.SIGINT, signal.default_int_handler), sys.unraisablehook
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    monkeypatch.setattr("dataflow.cli.run.epochs", epochs)
    assert command("run", folder, "--json", *INLINE) == (130, "", "Interrupted.\n")
    assert sys.unraisablehook is hook


def test_ctrl_c_while_a_bar_is_built_gets_no_traceback(command, folder, monkeypatch):
    dropped = []
    monkeypatch.setattr(sys, "unraisablehook", dropped.append)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr("tqdm.tqdm._get_free_pos", lambda *_: signal.default_int_handler(2, None))
    assert command("run", folder, "--json", *INLINE) == (130, "", "Interrupted.\n")
    gc.collect()
    assert not dropped


def test_a_folder_without_subfolders_is_unlabelled_images(command, folder):
    assert command("run", folder / "a", "--json", *INLINE).json["samples"] == 4


def test_on_a_terminal_the_plan_breaks_between_words(command, folder, monkeypatch):
    plain = command("explain", folder / "a", *INLINE).out
    monkeypatch.setenv("COLUMNS", "70")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    shown = command("explain", folder / "a", *INLINE).out
    assert shown.split() == plain.split() and shown != plain
    assert all(len(line) <= 70 or len(line.split()) == 1 for line in shown.splitlines())
