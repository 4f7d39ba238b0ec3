"""Builds and runs a fuzzer. FUZZ_SEED and FUZZ_ROUNDS in the environment make a longer run."""

import os
import subprocess
from pathlib import Path

HERE = Path(__file__).parent
SOURCES = HERE.parents[1] / "dataflow" / "kernels" / "c"
SANITIZERS = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]


def chosen_rounds(default):
    return int(os.environ.get("FUZZ_ROUNDS", default))


def fuzz(kernel, folder, flags, rounds, files=()):
    """Runs fuzz_<kernel>.c on that kernel's sources, and returns the counts that it prints."""
    sources = [path for path in (SOURCES / kernel).glob("*.c") if path.name != "binding.c"]
    includes = [f"-I{SOURCES / name}" for name in (kernel, "common")]
    program = folder / f"fuzz_{kernel}"
    build = ["cc", "-ffp-contract=off", *includes, HERE / f"{program.name}.c", *sources, *flags]
    subprocess.run([*build, "-o", program], check=True)
    seed = os.environ.get("FUZZ_SEED", "0")
    result = subprocess.run([program, seed, str(rounds), *files], capture_output=True, text=True)
    assert result.returncode == 0, f"seed {seed}: {result.stderr}"
    print(result.stdout)
    words = result.stdout.split()
    return dict(zip(words[::2], map(int, words[1::2]), strict=True))
