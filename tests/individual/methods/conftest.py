import numpy as np
import pytest

from fairbench.individual.oracle import Oracle


@pytest.fixture
def batches(monkeypatch):
    """Every batch that a method tests, with its hits."""
    seen, test = [], Oracle.test

    def recorded(self, codes, **options):
        outcome = test(self, codes, **options)
        seen.append((np.array(codes), outcome.hit))
        return outcome

    monkeypatch.setattr(Oracle, "test", recorded)
    return seen
