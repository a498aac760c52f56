PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow test-windows lint setup plugin models bench

demo: .venv/.detection  ## Find the trees on a real plot. Installs neither torch nor QGIS.
	$(BIN)/python -m scripts.demo

test: setup  ## The backend's tests, then the plugin's in real QGIS.
	$(BIN)/python -m pytest -m "not slow"
	scripts/test_plugin.sh -m "not slow"

test-slow: setup  ## The tests that `make test` leaves out.
	$(BIN)/python -m pytest -m slow
	scripts/test_plugin.sh -m slow

test-windows:  ## The backend's quick tests and the installer, on a Windows Python under Wine.
	PYTHON=$(PYTHON) scripts/test_windows.sh

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/bandit --quiet --recursive rs_detector_plugin backend

setup: .venv/.everything  ## The full backend and the development tools, in .venv/.

plugin:  ## dist/rs_detector_plugin.zip
	$(PYTHON) scripts/build_plugin.py

models: setup  ## Train the bundled models again. Needs RS_DETECTOR_DATA.
	$(BIN)/python -m scripts.make_models

bench: setup  ## Speed against other tools, then memory. Needs RS_DETECTOR_DATA.
	$(BIN)/python -m benchmarks.peers
	$(BIN)/python -m benchmarks.memory

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "RS Detector needs Python 3.11 or newer. Name one: make PYTHON=python3.12 ..."; exit 1; }
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

.venv/.detection: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/.everything: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[train,openvino,cluster,dev]"
	@touch $@ .venv/.detection
