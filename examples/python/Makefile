PLUGIN := plugins/greeter.wasm
PYTHON ?= python3
WIT := ../../wit
COMPONENTIZE := .venv/bin/componentize-py --quiet --wit-path $(WIT) --world plugin

build: $(PLUGIN) bindings

# Whatever the modules import at their top is built in, from this folder and from .venv.
$(PLUGIN): $(wildcard *.py $(WIT)/*.wit) .venv/requirements.txt
	@mkdir -p $(@D)
	VIRTUAL_ENV=.venv $(COMPONENTIZE) componentize app --output $@

# For editors and the type checker.
bindings: $(wildcard $(WIT)/*.wit) .venv/requirements.txt
	@rm -rf $@
	$(COMPONENTIZE) bindings $@

lint: bindings .venv/requirements-lint.txt
	.venv/bin/ruff format --check
	.venv/bin/ruff check
	.venv/bin/mypy

.venv/%.txt: %.txt | .venv/bin/pip
	.venv/bin/pip install --quiet --disable-pip-version-check --requirement $<
	@cp $< $@

.venv/bin/pip:
	$(PYTHON) -m venv .venv

include ../common.mk
