"""How the tests are shared out among pytest-xdist's workers, and what they all rely on."""

import re
import signal

import pytest

# A shell starts a background job with Ctrl-C ignored, and several tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)

# These would take the suite past 15 minutes, so they wait for --all. Quicker tests cover most of
# the same code: the labs' solutions without a kernel, the widgets, and endpoints through a mock.
LONGEST = re.compile(
    r"test_the_grader_gives_full_marks_or_none\[[2-5]\]"
    r"|test_it_runs\[\w+-(explore/(groups|pairs|repair|search|sweep)|own-method)\]"
    r"|test_a_real_server_gives_the_local_models_answers"
    r"|test_colab\.py::test_every_widget_shows_and_runs"
    r"|test_fairbench_lab_has_the_extension_in_an_editable_install"
)


def pytest_addoption(parser):
    parser.addoption(
        "--scale",
        choices=("tiny", "quick"),
        default="tiny",
        help="of the docs' examples and the papers' notebooks; quick is what a reader runs",
    )
    parser.addoption("--all", action="store_true", help="also run the longest tests")


def pytest_generate_tests(metafunc):
    """A test that takes `run_scale` has the scale in its name."""
    if "run_scale" in metafunc.fixturenames:
        metafunc.parametrize("run_scale", [metafunc.config.getoption("scale")])


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """A file's tests stay on one worker, so that its fixtures are made once."""
    for item in items:
        if LONGEST.search(item.nodeid) and not config.getoption("all"):
            item.add_marker(pytest.mark.skip(reason="runs with --all"))
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


@pytest.fixture
def patches_unseen(monkeypatch):
    """An estimator with a replaced method is read all the same, and so is misread."""
    monkeypatch.setattr("fairbench.models.estimators._ANSWERING", ())
