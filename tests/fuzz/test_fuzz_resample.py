"""Runs fuzz_resample.c under AddressSanitizer and UBSan."""

from tests.fuzz.harness import SANITIZERS, chosen_rounds, fuzz


def test_random_geometry_strides_and_wild_numbers(tmp_path):
    rounds = chosen_rounds(5000)
    # Optimising the instrumented code would take longer than running it does.
    counts = fuzz("resample", tmp_path, ["-O0", "-lm", *SANITIZERS], rounds)
    assert counts["compared"] > rounds * 0.7 and counts["refused"] > rounds / 20
    assert counts["streamed"] > rounds / 20
