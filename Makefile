# Every target creates .venv when it needs it. PYTHON names the interpreter to create it with.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --no-compile --constraint constraints.txt --editable
# In the order of the files, so that the run ends with the doctests and no worker idles for long.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder
NOTEBOOKS ?= $(wildcard notebooks/*.ipynb notebooks/explore/*.ipynb notebooks/papers/*.ipynb)

# Most of what is installed is never imported, so Python compiles modules as it first needs them.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: extension lab check test background pytest lint docs bench notebooks

# Your notebooks go to workspace/, which git ignores. ARGS go to JupyterLab.
lab: .venv/installed
	mkdir -p workspace
	cd workspace && ../$(BIN)/fairbench lab $(ARGS)

# The quick loop: all but the notebooks, the browser and the other tests marked slow.
check: lint
	$(PYTEST) -m "not slow" $(ARGS)

# The other checks run beside the tests, and get a core whenever a test waits.
test: .venv/installed-dev
	$(MAKE) --jobs 2 pytest background

background:
	nice -n 19 $(MAKE) lint docs

pytest: .venv/installed-dev
	command -v chromium-headless-shell || command -v chromium || $(BIN)/playwright install chromium
	$(PYTEST) $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The manual as a site that needs no network. A broken link or docstring fails the build.
docs: .venv/installed-dev
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs/site --doctree-dir build/doctrees . build/site
	cp build/site/README.html build/site/index.html
	@echo "Open build/site/index.html"

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

# Runs the notebooks and saves their outputs. Stored widget state would make exported pages load
# scripts from the network.
notebooks: .venv/installed
	TQDM_DISABLE=1 $(BIN)/jupyter nbconvert --to notebook --execute --inplace $(NOTEBOOKS) \
		--ExecutePreprocessor.store_widget_state=False --ExecutePreprocessor.record_timing=False

# Rebuilds the JupyterLab extension, whose build is committed. Only this target needs Node.
extension:
	cd widgets/extension && npm ci --ignore-scripts --no-audit --no-fund && npm run build

# The pip that comes with Python 3.11 takes over twice as long to resolve the dependencies.
$(BIN)/python:
	$(PYTHON) -m venv .venv
	$@ -m pip install --quiet --upgrade pip

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev]'
	touch .venv/installed $@
