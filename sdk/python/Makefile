# Lints the SDK and runs its unit tests, with the example's tools.
EXAMPLE := ../../examples/python
BIN := $(EXAMPLE)/.venv/bin
export PYTHONDONTWRITEBYTECODE := 1

.PHONY: check
check:
	$(MAKE) -C $(EXAMPLE) bindings .venv/requirements-lint.txt
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	PYTHONPATH=$(EXAMPLE)/bindings $(BIN)/python -m unittest discover --start-directory tests
