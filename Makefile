VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint

demo: $(VENV)/.demo
	scripts/isolated.sh $(BIN)/fvo demo --output out/demo

test: lint
	scripts/isolated.sh $(BIN)/python -m pytest $(ARGS)

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(VENV)/.demo: setup.py scripts/setup-venv.sh
	scripts/setup-venv.sh $(VENV) render
	touch $@

$(VENV)/.test: setup.py scripts/setup-venv.sh
	scripts/setup-venv.sh $(VENV) train,test
	touch $@
