import numpy as np
from scipy import stats

from dataflow.core.rng import BulkRng, Rng, derive, derive_all


def test_derive_is_splitmix64():
    # The first outputs of the reference SplitMix64 from the state 1234567.
    expected = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    assert [derive(1234567, counter) for counter in range(3)] == expected
    assert derive_all(1234567, np.arange(3)).tolist() == expected


def test_a_span_draws_what_each_sample_would():
    keys = derive_all(5, np.arange(50))
    span = BulkRng(keys, 3)
    together = np.stack([span.random(), span.uniform(-2, 5), span.integers(9)], axis=1)
    singles = [Rng(key, 3) for key in keys.tolist()]
    assert together.tolist() == [[r.random(), r.uniform(-2, 5), r.integers(9)] for r in singles]


def test_draws_are_uniform_and_unrelated_between_ops():
    keys = derive_all(0, np.arange(20_000))
    first, second = BulkRng(keys, 0).random(), BulkRng(keys, 1).random()
    assert stats.kstest(first, "uniform").pvalue > 0.001
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.03
