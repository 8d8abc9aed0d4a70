PLUGIN := plugins/greeter.wasm
# Not empty while `make dev` runs. Builds are then quick ones.
DEV := $(wildcard plugins/.dev.sock)
SDK := ../../sdk/js
WIT := ../../wit
BIN := node_modules/.bin
INSTALLED := node_modules/.package-lock.json

# What the app imports is built in, from this folder and from npm.
component: bindings
	@node $(SDK)/build/component.js --wit $(WIT) $(if $(DEV),--quick) $(PLUGIN)

# For editors and the type checker.
bindings: $(wildcard $(WIT)/*.wit) $(INSTALLED)
	@rm -rf $@
	$(BIN)/jco guest-types $(WIT) --world-name plugin-with-webhooks --quiet --out-dir $@

unit: $(INSTALLED)
	node $(SDK)/build/unit.js $(wildcard ../tests/*.test.js ../tests/*.test.ts)

lint: bindings
	$(BIN)/biome ci --error-on-warnings
	$(BIN)/tsc

fmt: $(INSTALLED)
	$(BIN)/biome check --write

$(INSTALLED): package-lock.json
	npm ci --ignore-scripts

include ../common.mk
