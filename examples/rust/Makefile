PLUGIN := plugins/greeter.wasm
# Or wasm32-wasip2.
TARGET ?= wasm32-unknown-unknown
CARGO ?= cargo
CARGO_TARGET_DIR ?= target

build: rust
	$(CARGO) build --release --target $(TARGET) --target-dir '$(CARGO_TARGET_DIR)'
	@mkdir -p $(dir $(PLUGIN))
	cp '$(CARGO_TARGET_DIR)/$(TARGET)/release/$(subst -,_,$(notdir $(PLUGIN)))' $(PLUGIN)

unit: rust
	$(CARGO) test --target host-tuple

lint: rust
	$(CARGO) fmt --check
	$(CARGO) clippy --release --target $(TARGET) -- -D warnings

.PHONY: unit rust
rust:
	@WASM_TARGET=$(TARGET) ../../scripts/tools.sh rust

include ../common.mk
