import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from edge_runtime.machine import _blas_libraries, one_blas_thread


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_blas_has_one_thread_within_and_its_own_number_again_after_an_error():
    _blas_libraries.cache_clear()  # Other tests load further libraries.
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        with pytest.raises(LookupError, match=r"^\{1\}$"), one_blas_thread():
            raise LookupError(blas_threads())
        assert blas_threads() == before
        assert 2 in before
