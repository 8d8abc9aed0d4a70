# Lints the SDK and runs its unit tests, with the example's tools.
EXAMPLE := ../../examples/js
BIN := $(EXAMPLE)/node_modules/.bin

.PHONY: check
check:
	$(MAKE) -C $(EXAMPLE) bindings
	$(BIN)/biome ci --error-on-warnings
	$(BIN)/tsc
	cd $(EXAMPLE) && node $(CURDIR)/build/unit.js $(CURDIR)/tests/*.test.ts
