SHELL := bash
export PATH := $(CURDIR)/../../.tools/bin:$(PATH):$(CURDIR)/.bin
BULKHEAD ?= bulkhead

.DEFAULT_GOAL := build
.PHONY: build component test unit dev lint fmt control-plane
.DELETE_ON_ERROR:

# While `make dev` runs, this returns once the new version does, and fails if the host refuses that.
# If `make dev` turns out to have ended, its socket is gone afterwards, and a full build follows.
build: component
	$(if $(DEV),@$(BULKHEAD) reload --plugins $(dir $(PLUGIN)) || { test ! -e plugins/.dev.sock && $(MAKE) component DEV=; })

test: component control-plane
	$(BULKHEAD) test --plugin $(PLUGIN) ../tests

# Leave it running: each `make build` replaces the plugin and its CRDs.
dev: DEV := yes
dev: component control-plane
	$(BULKHEAD) dev --plugins $(dir $(PLUGIN))

control-plane:
	@../../scripts/tools.sh control-plane
