PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --constraint constraints.txt
PLATES := demo/synthetic-plates

.PHONY: demo test lint

demo: .venv/.demo
	$(BIN)/python examples/demo_photos.py demo
	$(BIN)/python examples/demo_roughness.py demo
	$(BIN)/edge-train roughness demo/synthetic-roughness/samples.csv --out demo/rough.pt
	$(BIN)/edge-export --gallery demo/photos --roughness demo/rough.pt --out demo/bundle
	$(BIN)/edge-run --bundle demo/bundle demo/new-photos
	$(BIN)/python examples/demo_defects.py demo
	$(BIN)/edge-export --gallery $(PLATES)/photos --good good --defects $(PLATES)/defects.csv --out $(PLATES)/bundle
	$(BIN)/edge-run --bundle $(PLATES)/bundle $(PLATES)/new --pictures $(PLATES)/explanations

test: .venv/.dev
	$(BIN)/python -m pytest --numprocesses 2 --dist loadgroup

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.demo: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[export]" scikit-image
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[export,line,dev]"
	touch $@
