"""The wheel, installed away from the checkout, and real JupyterLab used through Chromium.

A test module asks for these fixtures with

    pytest_plugins = ["jupyter_fixtures"]
    pytestmark = pytest.mark.xdist_group("jupyter")

The first line shares one wheel and one server among the modules; the second keeps them on one
worker. Modules also import helpers from here, before pytest can: PYTEST_DONT_REWRITE.
"""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import sysconfig
import time
import venv
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote
from urllib.request import ProxyHandler, Request, build_opener

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright

ROOT = Path(__file__).parents[2]
PATIENCE = 180  # seconds; every wait ends as soon as its condition holds
CHROMIUM = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
CHROMIUM.append("--disable-gpu")  # without one it is emulated, which costs more than plain drawing
# Without the extensions that come with development tools.
JUPYTER_FILES = [
    "share/jupyter/lab",
    "share/jupyter/labextensions/@jupyter-widgets",
    "share/jupyter/labextensions/jupyterlab_pygments",
    "etc/jupyter/jupyter_server_config.d/jupyterlab.json",
    "etc/jupyter/jupyter_server_config.d/notebook.json",
    "etc/jupyter/jupyter_server_config.d/jupyter_server_terminals.json",
]
KERNEL_IS_IDLE = """() => {
    const context = window.jupyterapp?.shell.currentWidget?.sessionContext;
    const kernel = context?.session?.kernel;
    return context?.isReady && kernel?.connectionStatus === 'connected' && kernel.status === 'idle';
}"""

expect.set_options(timeout=PATIENCE * 1000)


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def without_pythonpath():
    return {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


@pytest.fixture(scope="session")
def tracked():
    """The files that git tracks, or would if the working tree were committed."""
    names = output_of(
        "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT
    )
    return [name for name in names.split("\0") if (ROOT / name).is_file()]


@pytest.fixture(scope="session")
def wheel(tracked, tmp_path_factory):
    """The wheel's path. It is built from a copy of the tracked files, so nothing stale gets in."""
    source = tmp_path_factory.mktemp("source")
    for name in tracked:
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, source / name)
    output_of(sys.executable, "-m", "build", "--wheel", "--no-isolation", cwd=source)
    (path,) = source.glob("dist/*.whl")
    return path


def environment(prefix, *, editable):
    """The Python of a new environment that borrows our dependencies and JupyterLab.

    Python reads no .pth file of a folder that is only named in one, so the checkout's own install
    stays out of sight unless it is asked for.
    """
    venv.create(prefix, symlinks=True)
    paths = sysconfig.get_paths("venv", vars={"base": prefix, "platbase": prefix})
    ours = sysconfig.get_path("purelib")
    line = f"import site; site.addsitedir({ours!r})" if editable else ours
    Path(paths["purelib"], "dependencies.pth").write_text(line)
    for name in JUPYTER_FILES:
        (prefix / name).parent.mkdir(parents=True, exist_ok=True)
        (prefix / name).symlink_to(Path(sys.prefix, name))
    return Path(paths["scripts"], "python")


@pytest.fixture(scope="session")
def installed(wheel, tmp_path_factory):
    """The Python of a new environment that has the wheel."""
    prefix = tmp_path_factory.mktemp("environment")
    python = environment(prefix, editable=False)
    pip = [sys.executable, "-m", "pip", "--python", python, "--disable-pip-version-check"]
    output_of(*pip, "install", "--no-index", "--no-deps", wheel, env=without_pythonpath())

    packages = ["fairbench", "fairbench_widgets", "fairbench_data", "fairbench_notebooks"]
    script = (
        f"from importlib.util import find_spec\nfor p in {packages}: print(find_spec(p).origin)"
    )
    origins = output_of(python, "-c", script, cwd=prefix, env=without_pythonpath()).splitlines()
    assert [Path(origin).is_relative_to(prefix) for origin in origins] == [True] * 4, origins
    return python


@dataclass
class Lab:
    """A running server. `url` ends with its base_url, and so with a slash."""

    url: str
    token: str
    folder: Path
    log: Path

    def call(self, method, route, body=None, login=True, headers=()):
        """The server's JSON answer. An error status raises HTTPError."""
        headers = dict(headers) | ({"Authorization": f"token {self.token}"} if login else {})
        data = None if body is None else json.dumps(body).encode()
        request = Request(self.url + route, data, headers, method=method)
        with build_opener(ProxyHandler({})).open(request, timeout=PATIENCE) as answer:
            return json.loads(answer.read() or "null")

    def open(self, page, path=""):
        """Show a file or folder in a workspace of its own, which restores no earlier tab."""
        tree = f"/tree/{quote(path)}" if path else ""
        page.goto(f"{self.url}lab/workspaces/{secrets.token_hex(4)}{tree}?token={self.token}")
        page.wait_for_function("window.jupyterapp?.restored.then(() => true)")

    def run(self, page, *cells):
        """Write a notebook of these code cells, open it and start Run All. Returns its path."""
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(c) for c in cells])
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        path = self.folder / f"test-{secrets.token_hex(4)}.ipynb"
        nbformat.write(notebook, path)
        self.open(page, path.name)
        run_all(page)
        return path

    def stop_kernels(self):
        for session in self.call("GET", "api/sessions"):
            self.call("DELETE", f"api/sessions/{session['id']}")


class Panel:
    """One widget on the page."""

    def __init__(self, page, name, status="Ready"):
        self.root = page.locator(f".fairbench-{name}-panel")
        self.status = self.root.get_by_role("status")
        expect(self.status).to_contain_text(status)
        self.root.scroll_into_view_if_needed()

    def __getitem__(self, label):
        return self.root.get_by_label(label, exact=True)

    def button(self, name):
        return self.root.get_by_role("button", name=re.compile(rf"^\W*{name}\W*$")).first

    def type(self, label, text):
        self[label].fill(text)
        self[label].blur()

    def shows(self, text):
        self.root.scroll_into_view_if_needed()  # JupyterLab lays out only the cells in view
        expect(self.root).to_contain_text(text, use_inner_text=True)

    def run(self):
        expect(self.status).not_to_contain_text("Done")
        self.button("Run").click()
        ended = self.status.filter(has_text=re.compile("Done|Time was up|Could not"))
        ended.or_(self.root.get_by_role("alert")).first.wait_for()
        expect(self.button("Run")).to_be_enabled()
        assert self.root.get_by_role("alert").all_inner_texts() == []


def run_all(page):
    """Start Run All in the notebook in front. Before its kernel is idle, the command is lost."""
    page.wait_for_function(KERNEL_IS_IDLE)
    page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")


def set_theme(page, name):
    """Switch to "Light" or "Dark". The server remembers it, so switch back afterwards."""
    theme = f"JupyterLab {name}"
    page.evaluate("theme => jupyterapp.commands.execute('apputils:change-theme', {theme})", theme)
    expect(page.locator("body")).to_have_attribute("data-jp-theme-name", theme)
    expect(page.locator("#jupyterlab-splash")).to_have_count(0)


@contextmanager
def serving(command, home, base_url="/"):
    """Start JupyterLab with `command` on loopback, with all its files under `home`."""
    folder, log, token = home / "work", home / "log", secrets.token_hex()
    folder.mkdir()
    settings = home / "CONFIG/lab/user-settings/@jupyterlab/apputils-extension"
    settings.mkdir(parents=True)
    (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')
    env = {f"JUPYTER_{name}_DIR": str(home / name) for name in ("CONFIG", "DATA", "RUNTIME")}
    env |= {"JUPYTER_TOKEN": token, "IPYTHONDIR": str(home / "ipython")}
    arguments = ["--no-browser", "--ip", "127.0.0.1", "--port=0", "--expose-app-in-browser"]
    arguments.append(f"--ServerApp.base_url={base_url}")
    arguments.append("--LabApp.extension_manager=readonly")  # the other one asks PyPI
    with log.open("w") as output:
        server = subprocess.Popen(
            [*command, *arguments],
            cwd=folder,
            env=without_pythonpath() | env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        deadline = time.monotonic() + PATIENCE
        # The log says that the server runs before this file is written.
        while not (info := "".join(map(Path.read_text, home.glob("RUNTIME/jpserver-*.json")))):
            assert server.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        port = json.loads(info)["port"]
        yield Lab(f"http://127.0.0.1:{port}{base_url}", token, folder, log)
    finally:
        server.terminate()
        try:
            server.wait(30)
        except subprocess.TimeoutExpired:
            server.kill()


@pytest.fixture(scope="session")
def lab(installed, tmp_path_factory):
    """Plain `jupyter lab` from the wheel, under a base_url as on a hub."""
    command = [installed, "-m", "jupyterlab", "--allow-root"]
    with serving(command, tmp_path_factory.mktemp("jupyter"), "/user/ada/") as lab:
        yield lab


@contextmanager
def serving_checkout(home):
    """`fairbench lab` from the editable install."""
    python = environment(home / "environment", editable=True)
    with serving([python, "-m", "fairbench", "lab"], home) as lab:
        yield lab


@contextmanager
def chromium():
    """The browser from PATH, or else Playwright's own. The headless shell is the lighter one."""
    with sync_playwright() as playwright:
        path = shutil.which("chromium-headless-shell") or shutil.which("chromium")
        with playwright.chromium.launch(executable_path=path, args=CHROMIUM) as browser:
            yield browser


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session: while Playwright is open, asyncio.run fails in other tests."""
    with chromium() as browser:
        yield browser


@contextmanager
def browsing(browser, lab, **options):
    """A new page. Afterwards it is closed, and the server's kernels are stopped."""
    usual = {"viewport": {"width": 1400, "height": 1100}, "reduced_motion": "reduce"}
    page = browser.new_page(**usual | options)
    page.set_default_timeout(PATIENCE * 1000)
    try:
        yield page
    finally:
        page.close()
        lab.stop_kernels()


@pytest.fixture
def page(browser, lab):
    with browsing(browser, lab) as page:
        yield page
