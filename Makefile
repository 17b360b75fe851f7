VENV ?= .venv
BIN := $(VENV)/bin
SETUP := setup.py .python-version $(wildcard scripts/setup-venv.sh scripts/*.txt)
PYTEST = -m pytest $(ARGS)

.PHONY: demo test lint test-python310 test-kilted

demo: $(VENV)/.demo
	scripts/isolated.sh $(BIN)/fvo demo --output out/demo

test: lint
	scripts/isolated.sh $(BIN)/python $(PYTEST)

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	[ ! -x $(BIN)/hadolint ] || $(BIN)/hadolint Dockerfile

# What ROS 2 Humble has: Python 3.10 and NumPy 1. Needs micromamba.
test-python310: .venv-python310/.test
	scripts/isolated.sh .venv-python310/bin/python $(PYTEST) -m "not ros"

test-kilted: .venv-kilted/.test
	scripts/isolated.sh .venv-kilted/bin/python $(PYTEST) -m ros

$(VENV)/.demo: $(SETUP)
	scripts/setup-venv.sh $(VENV) render
	touch $@

$(VENV)/.test: $(SETUP)
	scripts/setup-venv.sh $(VENV) train,test
	touch $@

.venv-python310/.test: $(SETUP)
	[ -d $(@D) ] || micromamba create --yes --quiet --prefix $(abspath $(@D)) --channel conda-forge \
		python=3.10 "numpy<2" pytorch-cpu pip
	ROS_WHEELS=none scripts/setup-venv.sh $(@D) train,test
	touch $@

.venv-kilted/.test: $(SETUP)
	ROS_WHEELS=kilted scripts/setup-venv.sh $(@D) train,test
	touch $@
