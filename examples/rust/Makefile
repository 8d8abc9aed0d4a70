PLUGIN := plugins/greeter.wasm
# Not empty while `make dev` runs. Builds are then quick ones.
DEV := $(wildcard plugins/.dev.sock)
# Or wasm32-wasip2.
TARGET ?= wasm32-unknown-unknown
CARGO ?= cargo
export CARGO_TARGET_DIR ?= target
BUILT := $(CARGO_TARGET_DIR)/$(TARGET)/release/$(subst -,_,$(notdir $(PLUGIN)))
QUICK := --config 'profile.release.package.$(basename $(notdir $(PLUGIN))).opt-level=0'

# A quick build leaves the plugin's own crate unoptimised. A running host must never see half of the file.
component: $(if $(DEV),,rust)
	$(CARGO) build --release --target $(TARGET) $(if $(DEV),$(QUICK))
	$(if $(DEV),@echo 'This is a quick build. Build again once `make dev` has stopped and before you ship the plugin.')
	@mkdir -p plugins
	@cmp -s '$(BUILT)' $(PLUGIN) || { cp '$(BUILT)' plugins/.draft && mv plugins/.draft $(PLUGIN); }

# In the profile of `build`, whose macros and build scripts it then shares, but with the settings that suit tests.
unit: export CARGO_PROFILE_RELEASE_OPT_LEVEL := 0
unit: export CARGO_PROFILE_RELEASE_DEBUG_ASSERTIONS := true
unit: export CARGO_PROFILE_RELEASE_OVERFLOW_CHECKS := true
unit: rust
	$(CARGO) test --release --target host-tuple

lint: rust
	$(CARGO) fmt --check
	$(CARGO) clippy --no-deps --release --target $(TARGET) -- -D warnings

fmt: rust
	$(CARGO) fmt

.PHONY: rust
rust:
	@WASM_TARGET=$(TARGET) ../../scripts/tools.sh rust

include ../common.mk
