"""How the tests are shared out among pytest-xdist's workers, and what they all rely on."""

import gc
import signal

import pytest

# A shell starts a background job with Ctrl-C ignored, and several tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)

# The imported libraries leave a million objects, which the collector would walk again and again.
gc.set_threshold(50_000)


def pytest_addoption(parser):
    parser.addoption(
        "--scale",
        choices=("tiny", "quick"),
        default="tiny",
        help="of the docs' examples and the notebooks; quick is what a reader runs",
    )


def pytest_generate_tests(metafunc):
    """A test that takes `run_scale` has the scale in its name."""
    if "run_scale" in metafunc.fixturenames:
        metafunc.parametrize("run_scale", [metafunc.config.getoption("scale")])


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests stay on one worker, so that its fixtures are made once."""
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


@pytest.fixture
def patches_unseen(monkeypatch):
    """An estimator with a replaced method is read all the same, and so is misread."""
    monkeypatch.setattr("fairbench.models.estimators._ANSWERING", ())
