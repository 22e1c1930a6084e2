import tracemalloc
from collections.abc import Callable

import numpy as np
import pytest
from frbm.kernels import hidden_product, log_sum_exp, project
from numpy.testing import assert_allclose, assert_array_equal

LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": lambda a: np.repeat(a, 2, -1)[..., ::2],
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "unaligned": lambda a: np.frombuffer(b"\0" + a.tobytes(), a.dtype, offset=1).reshape(a.shape),
    "swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "read-only": lambda a: np.broadcast_to(a, a.shape),
    "wider": lambda a: a.astype(np.promote_types(a.dtype, np.int64)),
    "list": lambda a: a.tolist(),
}


def normal(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@pytest.mark.parametrize("isa", ["auto", "portable"])
@pytest.mark.parametrize(
    ("rows", "words", "width"), [(0, 5, 3), (5, 0, 3), (5, 3, 0), (1, 1, 1), (7, 70, 33), (1100, 601, 17)]
)
def test_kernels_match_float64(rows: int, words: int, width: int, isa: str) -> None:
    u, g, terms, scores = normal(rows, width), normal(words, width), normal(words), 100 * normal(rows, words)
    wide = u.astype(float)[:, None]
    for kernel, arguments, expected in [
        (project, (u, g.T), wide[:, 0] @ g.T),
        (hidden_product, (u, g, terms), terms + (np.logaddexp(0, wide + g) - np.logaddexp(0, wide)).sum(2)),
        (log_sum_exp, (scores,), np.logaddexp.reduce(scores.astype(float), 1)),
    ]:
        result = kernel(*arguments, threads=3, isa=isa)
        assert (result.dtype, result.shape) == (np.float32, expected.shape)
        assert_allclose(result, expected, rtol=1e-5, atol=1e-4)
        assert_array_equal(result, kernel(*arguments, threads=1, isa=isa))


def test_ids_and_scores_may_have_any_shape() -> None:
    table, weights, ids = normal(9, 4), normal(4, 5), np.array([[8, 0, 0], [3, 2, 1]], np.uint8)
    for some in [ids, 3, []]:
        assert_array_equal(project(table, weights, some), project(table, weights)[some])
    assert log_sum_exp(normal(2, 3, 4)).shape == (2, 3)
    assert log_sum_exp([1000, 1000]) == pytest.approx(1000 + np.log(2))


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_other_layouts_give_the_same_answer(layout: Callable) -> None:
    for kernel, arguments in [
        (project, (normal(9, 4), normal(4, 5), np.array([[8, 0, 1], [3, 2, 5]]))),
        (hidden_product, (normal(9, 4), normal(5, 4), normal(5))),
        (log_sum_exp, (normal(3, 4, 5),)),
    ]:
        assert_array_equal(kernel(*map(layout, arguments)), kernel(*arguments))


def test_contiguous_float32_is_not_copied() -> None:
    large, row, column = normal(2000, 500), normal(1, 500), normal(500, 1)
    tracemalloc.start()
    project(large, column), hidden_product(row, large), log_sum_exp(large)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < large.nbytes / 10


def test_errors() -> None:
    a = normal(3, 3)
    for error, call in [
        (IndexError, lambda: project(a, a, [3])),
        (IndexError, lambda: project(a, a, [-1])),
        (IndexError, lambda: project(a, a, [2**32])),
        (TypeError, lambda: project(a, a, [1.0])),
        (TypeError, lambda: project(a, a, [True])),
        (TypeError, lambda: project(a * 1j, a)),
        (TypeError, lambda: log_sum_exp(["1"])),
        (TypeError, lambda: log_sum_exp(np.ma.masked_less(a, 0))),
        (ValueError, lambda: project(a, a[:2])),
        (ValueError, lambda: project(a[0], a)),
        (ValueError, lambda: hidden_product(a, a[:, :2])),
        (ValueError, lambda: hidden_product(a, a, [1])),
        (ValueError, lambda: log_sum_exp(1.0)),
        (ValueError, lambda: log_sum_exp(a, isa="mmx")),
    ]:
        with pytest.raises(error):
            call()
