PLUGIN := plugins/greeter.wasm
WIT := ../../wit
BIN := node_modules/.bin
INSTALLED := node_modules/.package-lock.json

build: $(PLUGIN) bindings

# Whatever app.js imports is built in, from this folder and from npm. The host offers no wasi:http.
$(PLUGIN): $(wildcard *.js $(WIT)/*.wit) $(INSTALLED)
	@mkdir -p $(@D)
	$(BIN)/jco componentize app.js --bundle --bundle-config rolldown.config.js \
		--wit $(WIT) --world-name plugin --disable http fetch-event --out $@

# For editors and the type checker.
bindings: $(wildcard $(WIT)/*.wit) $(INSTALLED)
	@rm -rf $@
	$(BIN)/jco guest-types $(WIT) --world-name plugin --quiet --out-dir $@

lint: bindings
	$(BIN)/biome ci --error-on-warnings
	$(BIN)/tsc --project jsconfig.json

$(INSTALLED): package-lock.json
	npm ci --ignore-scripts

include ../common.mk
