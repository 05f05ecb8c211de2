"""Work on another thread sees the caller's settings, and leaves the process's as they were."""

import sklearn
from threadpoolctl import ThreadpoolController, threadpool_limits

from fairbench.core import threads
from fairbench.core.detached import Detached


def test_a_detached_call_has_the_callers_scikit_learn_configuration():
    with sklearn.config_context(transform_output="pandas"):
        call = Detached(sklearn.get_config)
    assert call.result()["transform_output"] == "pandas"


def test_overlapping_limits_give_blas_its_threads_back():
    def counts():
        return {
            pool["num_threads"] for pool in ThreadpoolController().select(user_api="blas").info()
        }

    with threadpool_limits(2, "blas"):
        before = counts()
        first, second = threads.one_blas_thread(), threads.one_blas_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert counts() == {1}
        second.__exit__(None, None, None)
        assert counts() == before
