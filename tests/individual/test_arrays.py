import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from fairbench.individual.arrays import Numbering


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
