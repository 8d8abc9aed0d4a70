PLUGIN := plugins/greeter.wasm
# Not empty while `make dev` runs. Builds are then quick ones.
DEV := $(wildcard plugins/.dev.sock)
PYTHON ?= python3
SDK := ../../sdk/python
WIT := ../../wit
RUN := PYTHONPATH=$(SDK):bindings .venv/bin/python

# What the modules import is built in, from this folder and from .venv.
component: bindings .venv/requirements.txt
	@$(RUN) -m bulkhead_build --wit $(WIT) $(if $(DEV),--quick) $(PLUGIN)

# For editors, the type checker and unit tests.
bindings: $(wildcard $(WIT)/*.wit) .venv/requirements.txt
	@rm -rf $@
	.venv/bin/componentize-py --quiet --wit-path $(WIT) --world plugin-with-webhooks bindings $@

unit: bindings
	$(RUN) -m unittest discover --start-directory ../tests

lint: bindings .venv/requirements-lint.txt
	.venv/bin/ruff format --check
	.venv/bin/ruff check
	.venv/bin/mypy

fmt: .venv/requirements-lint.txt
	.venv/bin/ruff check --select I --fix
	.venv/bin/ruff format

.venv/%.txt: %.txt | .venv/bin/pip
	.venv/bin/pip install --quiet --disable-pip-version-check --no-compile --requirement $<
	@cp $< $@

.venv/bin/pip:
	$(PYTHON) -m venv .venv

include ../common.mk
