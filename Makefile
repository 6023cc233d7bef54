PYTHON ?= python3
BIN := .venv/bin

.PHONY: claims test lint

# The main job. Pass options with ARGS, as in: make claims ARGS="--steer-set seed=1"
claims: .venv/installed
	$(BIN)/pytest claims -m decisive $(ARGS)

test: .venv/installed
	$(BIN)/pytest tests $(ARGS)

# mypy and import-linter cannot follow pyproject's mapping of three folders onto one package, so they get a copy.
lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/lint && mkdir -p build/lint
	cp -R rig build/lint/steerproof && cp -R claims fixtures build/lint/steerproof
	cd build/lint && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache
	cd build/lint && ../../$(BIN)/lint-imports --config ../../pyproject.toml --no-cache

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
