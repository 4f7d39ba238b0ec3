import gc
import weakref

import numpy as np
import pytest

from dataflow.host.loans import Loans


@pytest.mark.parametrize("seed", range(3))
def test_each_value_comes_back_once_when_the_last_view_of_its_array_is_gone(seed):
    rng, loans, views, dropped = np.random.default_rng(seed), Loans(), {}, []
    for number in range(300):
        views[number] = np.zeros(4)[1:]  # Equal arrays, which are still told apart.
        loans.lend(views[number].base, number)
        while views and rng.random() < 0.45:
            dropped.append(rng.choice(list(views)))
            del views[dropped[-1]]
        if rng.random() < 0.3:
            assert loans.collect() == dropped
            dropped.clear()


def test_values_past_the_limit_go_with_their_arrays_and_the_rest_with_the_loans():
    loans, arrays, values = Loans(most=2), [np.zeros(1) for _ in range(5)], []
    for array in arrays:
        loans.lend(array, value := np.zeros(1))
        values.append(weakref.ref(value))
    del array, value
    gc.disable()
    try:
        del arrays[:4]
        assert sum(value() is not None for value in values) == 3
        del loans
        assert all(value() is None for value in values)  # Although one array still lives.
        del arrays
    finally:
        gc.enable()
