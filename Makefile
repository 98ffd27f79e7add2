# `demo`, `test`, `lab` and `docs` need only Python 3.11. The targets that touch js/ need Node 20 too.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
DEV_INSTALLED := .venv/.installed-dev
JS_INSTALLED := js/node_modules/.package-lock.json
VSCODE_INSTALLED := js/vscode/node_modules/.package-lock.json

.PHONY: demo test test-iree lab docs bench vscode lint bundle bundle-check

demo: $(INSTALLED)  ## Analyse the built-in transformer and write demo.html
	$(BIN)/iree-insight demo

test: $(DEV_INSTALLED)
	$(BIN)/pytest -n 2 --dist loadfile

# The tests with another release as the installed IREE. The default is the oldest that is allowed.
IREE ?= 3.13.0
TESTS ?= tests
test-iree: $(DEV_INSTALLED) .other-iree/with-runtime-$(IREE)
	PYTHONPATH=$(CURDIR)/.other-iree/with-runtime-$(IREE) $(BIN)/pytest -n 2 --dist loadfile $(TESTS)

.other-iree/with-runtime-%: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps --target $@ \
	  iree-base-compiler==$* iree-base-runtime==$*

lab: $(DEV_INSTALLED)  ## Open the notebooks (a container often has only root)
	$(BIN)/jupyter lab --allow-root notebooks

docs: $(DEV_INSTALLED)  ## Build the manual in site/. Any warning fails. `mkdocs serve` shows it
	$(BIN)/mkdocs build --strict

# Each runs to its end, even if one misses its target. docs/reference/performance.md has the method.
BENCHMARKS ?= speed attachments scale large_onnx slider remarks matrix_scale accuracy noise verify sweep tuning deploy triage
bench: $(DEV_INSTALLED)
	@status=0; for name in $(BENCHMARKS); do \
	  echo "== $$name"; $(BIN)/python -m benchmarks.$$name || status=1; \
	done; exit $$status

vscode: $(INSTALLED) $(JS_INSTALLED) $(VSCODE_INSTALLED)  ## Build iree-insight.vsix
	node js/vscode/build.mjs $(BIN)/python iree-insight.vsix

lint: $(DEV_INSTALLED) $(JS_INSTALLED) $(VSCODE_INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	cd js && npm run --silent lint
	cd js && npx tsc -p vscode

bundle: $(INSTALLED) $(JS_INSTALLED)  ## Rebuild the views' types, and iree_insight/ui/static from js/
	$(BIN)/python js/generate_schema.py
	cd js && node build.mjs

bundle-check: $(INSTALLED) $(JS_INSTALLED)  ## Fail if the committed types or bundle are stale
	$(BIN)/python js/generate_schema.py --check
	cd js && node build.mjs --check

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(INSTALLED): pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(DEV_INSTALLED): pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $(INSTALLED) $@

$(JS_INSTALLED): js/package.json js/package-lock.json
	cd js && npm ci

$(VSCODE_INSTALLED): js/vscode/package.json js/vscode/package-lock.json
	cd js/vscode && npm ci
