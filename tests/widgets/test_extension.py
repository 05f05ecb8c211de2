"""The JupyterLab extension: its build, its route, and its cards and menu entry in Chromium."""

import ast
import asyncio
import hashlib
import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from urllib.error import HTTPError
from urllib.parse import quote

import nbformat
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from IPython.core.inputtransformer2 import TransformerManager
from jupyter_fixtures import ROOT, browsing, output_of, run_all, serving_checkout
from playwright.sync_api import expect

from fairbench.resources import data_path, labextensions_path, notebook_path
from fairbench.tables import reading
from fairbench_widgets import server

pytest_plugins = ["jupyter_fixtures"]
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("jupyter")]

SOURCE = ROOT / "widgets/extension"
ROUTE = "fairbench/notebooks"
ODD = 'Zoë\'s "<img src=x onerror=alert(1)>" \\n\n100% & {x}#?.CSV'


def sources(path):
    return [cell.source for cell in nbformat.read(path, 4).cells]


def table_in(notebook):
    """What the first code cell sets TABLE to. It must do nothing else."""
    cell = next(cell for cell in notebook.cells if cell.cell_type == "code")
    (statement,) = ast.parse(TransformerManager().transform_cell(cell.source)).body
    assert [target.id for target in statement.targets] == ["TABLE"]
    return ast.literal_eval(statement.value)


def refusal(lab, *call, **options):
    with pytest.raises(HTTPError) as caught:
        lab.call(*call, **options)
    with caught.value as answer:
        return answer.code, json.load(answer)["message"]


def card(page, label):
    return page.locator(".jp-LauncherCard:visible", has=page.get_by_text(label, exact=True))


def menu_entry(page, name):
    """Right-click a file, and return our entry of its menu."""
    page.locator(".jp-DirListing-itemText").get_by_text(name, exact=True).click(button="right")
    expect(page.locator(".lm-Menu [data-command='filebrowser:copy-path']")).to_be_visible()
    return page.locator(".lm-Menu").get_by_text("Audit fairness")


@pytest.fixture
def folder(lab, request):
    """An empty folder that the server serves."""
    path = lab.folder / f"é {request.node.name}"
    path.mkdir()
    return path


def test_the_committed_build_is_that_of_the_source():
    names = ["package.json", "package-lock.json", "rspack.config.js", "tsconfig.json"]
    paths = [*map(SOURCE.joinpath, names), *SOURCE.glob("src/**/*")]
    paths += labextensions_path().rglob("*")
    now = {p.resolve(): hashlib.sha256(p.read_bytes()).hexdigest() for p in paths if p.is_file()}
    built = json.loads((SOURCE / "built.json").read_text())
    assert {(SOURCE / name).resolve(): built[name] for name in built} == now, "Run make extension."


def test_the_lock_file_and_the_build_name_no_registry_or_checkout():
    packages = json.loads((SOURCE / "package-lock.json").read_text())["packages"]
    assert [name for name, package in packages.items() if "resolved" in package] == []
    build = "".join(p.read_text() for p in labextensions_path().rglob("*") if p.is_file())
    assert "fairbench:audit" in build
    assert "widgets/extension" not in build


def test_the_server_extension_leaves_pandas_out_of_the_server():
    script = "import fairbench_widgets.server, sys; print(*sys.modules)"
    loaded = set(output_of(sys.executable, "-c", script).split())
    assert loaded & {"tornado", "fairbench", "pandas", "ipywidgets"} == {"tornado"}


def test_the_menu_knows_the_formats_of_read_table():
    assert set(server.TABLE_SUFFIXES) == set(reading.SUFFIXES) - {".txt", ".dat"}


def test_a_new_notebook_gets_a_card(tmp_path, monkeypatch):
    titled = nbformat.v4.new_notebook(cells=[nbformat.v4.new_markdown_cell("# Twins\n\nText")])
    notebooks = {"course/2_more.ipynb": nbformat.v4.new_notebook()}
    for name in ("course/01-twins", "explore/new", "start", ".ipynb_checkpoints/start"):
        notebooks[f"{name}.ipynb"] = titled
    for name, notebook in notebooks.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        nbformat.write(notebook, tmp_path / name)
    monkeypatch.setattr(server, "_NOTEBOOKS", tmp_path)
    cards = map(server.card, server.installed())
    assert [(c["section"], c["label"], c["caption"]) for c in cards] == [
        ("fairbench", "Start here", "Twins"),
        ("fairbench course", "1. Twins", "Twins"),
        ("fairbench course", "2. More", "2. More"),
        ("fairbench explorers", "New", "Twins"),
    ]


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.text(st.characters(exclude_characters="/\0") | st.sampled_from("'\"\\\n\r\u2028%!?")))
@example('"; print(1) #')
@example("x'\n!echo 1\n'")
@example("𠀀" * 62)
def test_any_file_name_stays_text(stem):
    notebook, name = server.audit_of(f"{stem}.csv.gz")
    assert table_in(notebook) == f"{stem}.csv.gz"
    assert re.fullmatch(r"audit(-\w+)*", name)
    assert len(f"{name}-999-checkpoint.ipynb".encode()) <= 255
    assert not any(cell.get("outputs") for cell in notebook.cells)


def test_requests_at_once_get_different_names_from_a_slow_store():
    saved = []

    async def exists(path):
        return path in saved

    async def new(model, path):
        await asyncio.sleep(0.01)
        saved.append(path)

    async def both():
        contents, naming = SimpleNamespace(exists=exists, new=new), asyncio.Lock()
        await asyncio.gather(*(server.save(contents, naming, {}, "a") for _ in range(2)))

    with ThreadPoolExecutor() as pool:  # Playwright may have a loop running on this thread
        pool.submit(asyncio.run, both()).result()
    assert saved == ["a.ipynb", "a-2.ipynb"]


def test_the_route_needs_the_login(lab, folder):
    request = {"notebook": "start.ipynb", "folder": folder.name}
    assert refusal(lab, "GET", ROUTE, login=False)[0] == 403
    assert refusal(lab, "POST", ROUTE, request, login=False)[0] == 403
    # With a matching XSRF pair, only the login stands in the way.
    xsrf = {"Cookie": "_xsrf=abcd", "X-XSRFToken": "abcd"}
    assert refusal(lab, "POST", ROUTE, request, login=False, headers=xsrf) == (403, "Forbidden")
    assert list(folder.iterdir()) == []


def test_copies_overwrite_nothing(lab, folder):
    (folder / "start.ipynb").write_text("my notes")
    (folder / "start-2.ipynb").mkdir()
    request = {"notebook": "start.ipynb", "folder": folder.name}
    with ThreadPoolExecutor(3) as pool:
        paths = sorted(pool.map(lambda _: lab.call("POST", ROUTE, request)["path"], range(3)))
    assert paths == [f"{folder.name}/start-{number}.ipynb" for number in (3, 4, 5)]
    assert (folder / "start.ipynb").read_text() == "my notes"
    for path in paths:
        assert sources(lab.folder / path) == sources(notebook_path("start.ipynb"))


@pytest.mark.parametrize(
    ("request_", "status", "message"),
    [
        ({"table": "gone 100%.csv"}, 404, "There is no file gone 100%.csv."),
        ({"table": "notes.md"}, 400, "notes.md is no CSV"),
        ({"notebook": "start.ipynb", "folder": "gone"}, 404, "There is no folder gone."),
        ({"notebook": "start.ipynb", "folder": ".."}, 404, "outside root"),
        ({"notebook": "../fairbench_notebooks/start.ipynb", "folder": ""}, 404, "has no notebook"),
        ({"notebook": "start.ipynb"}, 400, "Send either"),
        ([], 400, "Send either"),
    ],
)
def test_bad_requests_are_answered_in_words(lab, request_, status, message):
    answer = refusal(lab, "POST", ROUTE, request_)
    assert answer[0] == status
    assert message in answer[1]


def test_a_folder_that_takes_no_copy_is_reported(lab):
    (lab.folder / ".hidden").mkdir()  # unlike a read-only folder, this stops root too
    _, message = refusal(lab, "POST", ROUTE, {"notebook": "start.ipynb", "folder": ".hidden"})
    assert re.match(r"The copy could not be saved\. .*hidden.* that you can write to", message)


def test_a_card_opens_a_working_copy_in_the_current_folder(lab, page, folder):
    (folder / "ssat.ipynb").write_text("my notes")
    lab.open(page)
    page.locator(".jp-DirListing-item", has_text=folder.name).dblclick()
    expect(page.locator(".jp-Launcher-cwd")).to_have_text(folder.name)
    bundled = list(notebook_path("").glob("**/*.ipynb"))
    bundled = [path for path in bundled if ".ipynb_checkpoints" not in path.parts]
    ours = page.locator(".jp-LauncherCard[data-category^=fairbench]")
    expect(ours).to_have_count(len(bundled))
    expect(ours.locator("svg[data-icon^='fairbench:']")).to_have_count(len(bundled))
    expect(ours.first).to_have_attribute("title", re.compile("Would the model decide otherwise"))
    sections = page.locator(".jp-Launcher-sectionTitle").all_inner_texts()
    assert sections[:2] == ["Notebook", "fairbench"]
    assert sections.index("fairbench explorers") < sections.index("Console")

    card(page, "SSAT").dblclick()
    run_all(page)
    expect(page.locator(".fairbench-panel").first.get_by_role("status")).to_contain_text("Done")
    expect(page.locator(".jp-Launcher")).to_have_count(0)
    assert sorted(path.name for path in folder.glob("*.ipynb")) == ["ssat-2.ipynb", "ssat.ipynb"]
    assert (folder / "ssat.ipynb").read_text() == "my notes"
    assert sources(folder / "ssat-2.ipynb") == sources(notebook_path("explore/ssat.ipynb"))


def test_the_menu_entry_audits_tables_and_only_tables(lab, page, folder):
    tables = ["a.csv", "b.CSV.GZ", "c.tsv", "d.tsv.gz", "e.Xlsx", "f.parquet"]
    others = ["g.txt", "h.tar.gz", "i.csv.bak", "csv", "j.ipynb", "folder.csv"]
    for name in tables + others[:-1]:
        (folder / name).touch()
    (folder / others[-1]).mkdir()
    text = data_path("titanic.csv").read_text().replace("fare", "ticket_price", 1)
    (folder / ODD).write_text(text)
    lab.open(page, folder.name)
    expect(card(page, "Start here")).to_be_visible()
    offered = []
    for name in tables + others:
        offered += [name] * menu_entry(page, name).is_visible()
        page.keyboard.press("Escape")
    assert offered == tables

    entry = menu_entry(page, "a.csv")
    (folder / "a.csv").unlink()
    entry.click()
    expect(page.locator(".jp-Dialog")).to_contain_text(f"There is no file {folder.name}/a.csv")
    page.locator(".jp-Dialog .jp-Dialog-button").click()

    menu_entry(page, re.compile("^Zoë")).click()
    expect(page.locator(".fairbench-panel").first).to_contain_text("ticket_price")
    (copy,) = folder.glob("audit-*.ipynb")
    assert table_in(nbformat.read(copy, 4)) == ODD
    assert page.locator("img[src=x]").count() == 0


def test_the_menu_entry_shows_the_form_in_notebook_7_and_only_once(lab, page, folder):
    (folder / "ricci.csv").write_bytes(data_path("ricci.csv").read_bytes())
    with page.expect_request_finished(lambda request: ROUTE in request.url):
        page.goto(f"{lab.url}tree/{quote(folder.name)}?token={lab.token}")
    with page.expect_popup() as opened:
        menu_entry(page, "ricci.csv").click()
    tab = opened.value
    expect(tab.locator(".fairbench-panel").first).to_contain_text("118 rows")
    assert "/notebooks/" in tab.url
    assert [key for key in tab.evaluate("Object.keys(localStorage)") if "fairbench" in key] == []


def test_fairbench_lab_has_the_extension_in_an_editable_install(browser, tmp_path):
    assert Path(server.__file__).is_relative_to(ROOT)
    with serving_checkout(tmp_path) as lab, browsing(browser, lab) as page:
        first = (lab.folder / "start.ipynb").read_bytes()
        assert first == notebook_path("start.ipynb").read_bytes()
        assert refusal(lab, "GET", ROUTE, login=False)[0] == 403
        page.goto(f"{lab.url}?token={lab.token}")
        expect(page.locator(".jp-Notebook h1")).to_contain_text("Would the model decide otherwise")
        page.evaluate("void jupyterapp.commands.execute('launcher:create')")
        card(page, "Audit a table").click()
        expect(page.locator(".jp-Notebook:visible")).to_contain_text('TABLE = "adult"')
        assert sources(lab.folder / "audit.ipynb") == sources(notebook_path("audit.ipynb"))
