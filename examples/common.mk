SHELL := bash
export PATH := $(CURDIR)/../../.tools/bin:$(PATH):$(CURDIR)/.bin
BULKHEAD ?= bulkhead

.PHONY: build test dev lint control-plane
.DELETE_ON_ERROR:

test: build control-plane
	$(BULKHEAD) test --plugin $(PLUGIN) ../tests

# Leave it running: each `make build` replaces the plugin and its CRDs.
dev: build control-plane
	$(BULKHEAD) dev --plugins $(dir $(PLUGIN))

control-plane:
	@../../scripts/tools.sh control-plane
