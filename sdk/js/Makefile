# Lints all of the repository's JavaScript and TypeScript and runs the SDK's unit tests, with the example's tools.
EXAMPLE := ../../examples/js
BIN := $(EXAMPLE)/node_modules/.bin
APPS := $(wildcard ../../examples/*/app.[jt]s ../../tests/*/app.[jt]s)

.PHONY: check
check:
	$(MAKE) -C $(EXAMPLE) bindings
	$(BIN)/biome ci --error-on-warnings
	$(BIN)/biome ci --error-on-warnings --config-path $(EXAMPLE) $(APPS)
	$(BIN)/tsc
	cd $(EXAMPLE) && node $(CURDIR)/build/unit.js $(CURDIR)/tests/*.test.ts
