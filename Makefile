PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The data folders are copied into the environment, so a change to them needs a new install.
INSTALLED := pyproject.toml $(wildcard meshes/* ontologies/*/*.* ontologies/*/sprites/*)
BENCH := FOXING_PEERS=$(VENV)-peers $(BIN)/pytest -o addopts=--import-mode=importlib --benchmark-quiet
SPEEDS := commands.py speed.py models.py formats.py typesetting.py harness.py cluster.py \
	symbols.py::test_zernike_against_mahotas symbols.py::test_descriptor symbols.py::test_25_classes_and_250_queries \
	clustering.py::test_speed_of_feedback

.PHONY: demo training test test-oldest lint figures bench docs

demo: $(VENV)/.ocr
	$(BIN)/foxing demo

test: $(VENV)/.dev
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 OPENCV_FOR_THREADS_NUM=1 $(BIN)/pytest --numprocesses auto --dist loadfile

# What the examples in docs/training.md need. Their tests skip without it.
training: $(VENV)/.dev
	$(BIN)/python -m pip install --quiet torch==2.13.0 albumentations

# The README's examples, on the oldest release of each dependency that pyproject.toml allows.
test-oldest: $(VENV)/.dev
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(VENV)-oldest
	$(BIN)/uv pip install --quiet --python $(VENV)-oldest --resolution lowest-direct . "pytest>=8.3" "pytest-benchmark>=5.1"
	$(VENV)-oldest/bin/pytest tests/test_docs.py -k README

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

figures: $(VENV)-peers
	$(BENCH) $(addprefix tests/benchmarks/test_,$(SPEEDS))

bench: $(VENV)-peers
	$(BENCH) tests/benchmarks

# Augraphy and Albumentations bring another OpenCV, so they get an environment of their own.
$(VENV)-peers: | $(VENV)/.dev
	$(BIN)/uv venv --quiet --python $(BIN)/python $@
	$(BIN)/uv pip install --quiet --python $@ augraphy==8.2.6 albumentations==2.0.8

docs: $(VENV)/.dev
	$(BIN)/python docs/reference.py
	$(BIN)/python docs/pictures.py
	$(BIN)/python docs/typesetting.py
	$(BIN)/python docs/gallery.py
	$(BIN)/python docs/legibility.py

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "foxing needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "uv>=0.5"

$(VENV)/.ocr $(VENV)/.dev: $(VENV)/.%: $(INSTALLED) | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable ".[$*]"
	touch $@
