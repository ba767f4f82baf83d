# Each target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin
# Tests run side by side, and NumPy's and PyTorch's own threads would only take each other's cores.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
CXX_FILES = $(shell git ls-files '*.cc' '*.h')

.PHONY: demo test test-long test-slow extras lint docs reference proto bench bench-workers bench-against soak chaos fuzz

demo: .venv/.base
	$(BIN)/cosim benchmark scenarios/corridor/demo.ini --processes 2 --no-report

test: .venv/.test
	$(PYTEST) -n 2 --dist worksteal -m 'not long and not slow'

# Some of these wait for timeouts, so it takes three workers to keep two cores busy.
test-long: .venv/.test
	$(PYTEST) -n 3 --dist worksteal -m 'long and not slow'

test-slow: extras
	$(PYTEST) -m slow -s

extras: .venv/.extras

lint: .venv/.extras
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python tools/generate.py --check
	$(BIN)/python tools/reference.py --check
	clang-format --dry-run --Werror $(CXX_FILES)

docs: .venv/.docs
	$(BIN)/mkdocs build

reference: .venv/.docs
	$(BIN)/python tools/reference.py

proto: .venv/.base
	$(BIN)/python tools/generate.py

bench: .venv/.base
	$(BIN)/python benchmarks/measure.py
	$(MAKE) bench-workers
	$(if $(BEFORE),$(MAKE) bench-against)

# CASES may have tests or training, and highway or veins.
bench-workers: .venv/.base
	$(BIN)/python benchmarks/workers.py $(CASES)

# BEFORE is another checkout.
bench-against: .venv/.base
	$(BIN)/python benchmarks/against.py $(BEFORE)

soak: .venv/.test
	$(BIN)/python benchmarks/soak.py

chaos: .venv/.test
	COSIM_TEST_FAULTS=3000 $(BIN)/pytest -s tests/faults/test_chaos.py

fuzz: .venv/.test
	COSIM_TEST_EXAMPLES=20000 $(PYTEST) -n 2 --timeout 0 -k fuzz

.venv/.base: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) -e .
	touch $@

.venv/.test: .venv/.base
	$(PIP) -e '.[test]'
	touch $@

.venv/.docs: .venv/.base
	$(PIP) -e '.[docs]'
	touch $@

.venv/.extras: .venv/.test
	$(PIP) $(TORCH)
	$(PIP) $(TORCH) -e '.[all,docs,lint,notebook]'
	touch $@ .venv/.docs

# The version that the tests have run with. It is named again with the extras, or pip would
# replace it, with a CUDA build, as soon as their newest release asks for a later one.
TORCH ?= torch==2.13.0
