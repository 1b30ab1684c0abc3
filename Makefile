PYTHON ?= python3
GPU_PYTHON ?= 3.12
VENV := .venv
BIN := $(VENV)/bin
READY := $(VENV)/.installed

.PHONY: demo test gpu-check gpu-wheels screenshots lock quality text-handling quality-models annotator bench bench-service bench-features bench-pages bench-import bench-score

# `exec`, so that a signal to make reaches the server.
demo: $(READY)
	exec $(BIN)/errata serve --demo $(if $(PORT),--port $(PORT))

test: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

# With no network. It takes .venv if there is one, and else $(PYTHON) with any wheels in build/wheels.
gpu-check:
ifneq ($(wildcard $(READY)),)
	$(BIN)/python -m tests.gpu $(ARGS)
else
	$(if $(wildcard build/wheels/*.whl),$(PYTHON) -m pip install --quiet --no-index --no-deps \
		--upgrade --target build/gpu-packages build/wheels/*.whl)
	PYTHONPATH=build/gpu-packages $(PYTHON) -m tests.gpu $(ARGS)
endif

# For a GPU machine with no network, which has torch and transformers: what else the check needs.
gpu-wheels: $(READY)
	rm -rf build/wheels
	$(BIN)/pip download --quiet --no-deps --only-binary :all: --python-version $(GPU_PYTHON) \
		--constraint requirements.lock --requirement tests/gpu/wheels.txt --dest build/wheels

# While `make demo` is serving.
screenshots: $(READY)
	$(BIN)/python -m tests.screenshots "$$($(BIN)/errata link $(if $(PORT),--url http://127.0.0.1:$(PORT)))"

# These six need ERRATA_TEST_DATA; see docs/architecture.md.
quality: $(READY)
	$(BIN)/python -m tests.benchmarks.quality build/quality

text-handling: $(READY)
	$(BIN)/python -m tests.benchmarks.text_handling

quality-models: $(READY)
	$(BIN)/python -m tests.benchmarks.larger_models build/quality-models

annotator: $(READY)
	$(BIN)/python -m tests.benchmarks.annotator build/annotator

bench: $(READY)
	$(BIN)/python -m tests.benchmarks.speed build/bench

bench-features: $(READY)
	$(BIN)/python -m tests.benchmarks.features

bench-service: $(READY)
	$(BIN)/python -m tests.benchmarks.service

bench-pages: $(READY)
	$(BIN)/python -m tests.benchmarks.pages

bench-import: $(READY)
	$(BIN)/python tests/benchmarks/import_size.py 1000000 10000000

bench-score: $(READY)
	$(BIN)/python -m tests.benchmarks.score_size 10000 100000

$(READY): pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.exit(None if (3, 11) <= sys.version_info < (3, 14) else \
		"Errata needs Python 3.11, 3.12 or 3.13. Name one, as in: make demo PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint requirements.lock --editable '.[dev]'
	$(BIN)/errata setup
	touch $@

# Resolve pyproject.toml anew. Torch's own dependencies differ by platform, and it pins them itself.
lock:
	$(PYTHON) -m venv --clear build/lock
	build/lock/bin/pip install --quiet torch==2.13.0 '.[dev]'
	{ echo '# Written by `make lock`.'; build/lock/bin/pip freeze --all \
		| grep -vE '^(errata-mt|pip==|nvidia-|cuda-|triton)' | sed 's/+.*//'; } > requirements.lock
