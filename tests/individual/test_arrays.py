import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from fairbench.individual.arrays import Logs, Numbering


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    sizes=st.lists(st.sampled_from([0, 1, 7, 500, 100_000]), min_size=1, max_size=5),
    distinct=st.sampled_from([3, 20_000, 2**64]),
)
def test_numbering_is_that_of_a_dict(sizes, distinct):
    rng, numbering, expected = np.random.default_rng(0), Numbering(), {}
    for size in sizes:
        keys = rng.integers(distinct, size=size, dtype=np.uint64)
        numbers, first = numbering.add(keys)
        fresh = [
            (key not in expected, expected.setdefault(key, len(expected))) for key in keys.tolist()
        ]
        assert list(zip(first, numbers, strict=True)) == fresh
        assert len(numbering) == len(expected)


def test_logs_grow_together_and_widen_as_concatenate_does():
    batches = [
        (np.arange(2 * n).reshape(n, 2), np.array(["x" * n] * n, str)) for n in (0, 1, 5, 0, 3)
    ]
    logs = Logs([np.empty((0, 2), float), np.empty(0, object)])
    for batch in batches:
        logs.extend(batch)
    for kept, parts in zip(logs.rows, zip(*batches, strict=True), strict=True):
        np.testing.assert_array_equal(kept, np.concatenate(parts), strict=True)
    assert [array.tolist() for array in logs.take(np.array([8]))] == [[[4, 5]], ["xxx"]]
