SHELL := bash
.SHELLFLAGS := -eu -o pipefail -c
export PATH := $(CURDIR)/.tools/bin:$(PATH)
CARGO ?= cargo
# More than a small machine has cores, since end-to-end tests mostly wait.
TEST_THREADS ?= 4

# wasmtime takes many minutes to compile, and any other profile or choice of packages would compile it again.
HOST := --release -p bulkhead
OTHERS := --workspace --exclude bulkhead
WASM := wasm32-unknown-unknown
KUBE_PEER := tests/bench/kube/Cargo.toml

crates = $(patsubst %/Cargo.toml,%,$(wildcard $(addsuffix /Cargo.toml,$(1))))
package = $(shell sed -n '/^name = /{s/.*"\(.*\)".*/\1/p;q;}' $(1)/Cargo.toml)
target_folder = $$($(CARGO) metadata --no-deps --format-version 1 | sed 's/.*"target_directory":"\([^"]*\)".*/\1/')
packages = $(foreach crate,$(1),-p $(call package,$(crate)))
component = $(WASM)/plugin/$(subst -,_,$(call package,$(1))).wasm

PLUGINS := $(call crates,plugins/*)
COMPONENTS := $(PLUGINS) $(call crates,examples/rust tests/bench/plugin tests/guests/*)
COMMANDS := $(call crates,tools/*)

.PHONY: help run test soak lint lint-peers dist examples image build tools bench peers bench-isolation
.NOTPARALLEL:

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-15s %s\n", $$1, $$2 }' Makefile

run: dist ## Show the plugins at work on a throwaway control plane
	demo/run

test: build ## Run all tests
	$(CARGO) test $(OTHERS)
	$(CARGO) test $(HOST) -- --test-threads $(TEST_THREADS)

soak: build ## Churn 10,000 objects through faults for ten minutes; takes SOAK_SECONDS, SOAK_OBJECTS and SOAK_SEED
	$(CARGO) test $(HOST) --test e2e soak:: -- --ignored --nocapture

lint: tools ## Check formatting, and run clippy and shellcheck
	scripts/shellcheck.sh
	$(CARGO) fmt --all --check
	$(CARGO) clippy $(OTHERS) --all-targets -- -D warnings
	$(CARGO) clippy $(HOST) --all-targets -- -D warnings

lint-peers: tools ## Likewise for the benchmark's peers; needs Go
	! gofmt -l tests/bench | grep .
	go -C tests/bench/controller-runtime vet .
	go -C tests/bench/controller-runtime vet -tags hundred .
	$(CARGO) fmt --manifest-path $(KUBE_PEER) --check
	$(CARGO) clippy --manifest-path $(KUBE_PEER) --target-dir $(target_folder)/peers -- -D warnings

dist: build ## Put the host, the tools and the plugins into dist/, and an archive of them
	@rm -rf dist && mkdir -p dist/plugins
	@target=$(target_folder); \
	for command in bulkhead $(notdir $(COMMANDS)); do cp -v "$$target/release/$$command" dist/; done; \
	$(foreach plugin,$(PLUGINS),cp -v "$$target/$(call component,$(plugin))" dist/$(plugin).wasm;)
	@name=$$(dist/bulkhead --version | tr ' ' -)-$$(uname -sm | tr 'A-Z ' 'a-z-'); \
	files=(dist/*); mkdir dist/$$name; cp -R "$${files[@]}" dist/$$name; \
	tar -C dist -czf dist/$$name.tar.gz $$name; rm -r dist/$$name; echo dist/$$name.tar.gz

examples: dist ## Create, lint and test a new project in each language; needs Python and Node.js
	scripts/check-examples.sh

image: dist ## Pack the host and the plugins into an OCI image, dist/image.tar
	scripts/image.sh dist

build: tools ## Build the host, the tools and every component
	$(CARGO) build $(HOST)
	$(if $(COMMANDS),$(CARGO) build --release $(call packages,$(COMMANDS)))
	$(if $(COMPONENTS),$(CARGO) build --profile plugin --target $(WASM) $(call packages,$(COMPONENTS)))

bench: build peers ## Compare with controller-runtime and kube-rs; needs Go, and takes QUICK=1 and BENCH_FLAGS
	K8S_BIN=$${KUBEBUILDER_ASSETS:-$${K8S_BIN:-}} KUBEBUILDER_ASSETS=$(target_folder)/peers \
	$(CARGO) bench -p bulkhead --bench peers -- $(if $(QUICK),--quick) $(BENCH_FLAGS)

# The etcd of .tools/ is too old for the streamed lists with which controller-runtime saves memory.
peers: tools
	go -C tests/bench/controller-runtime build -o $(target_folder)/peers/controller-runtime .
	go -C tests/bench/controller-runtime build -tags hundred -o $(target_folder)/peers/controller-runtime-hundred .
	go -C tests/bench/etcd build -o $(target_folder)/peers/etcd go.etcd.io/etcd/server/v3
	$(CARGO) build --release --manifest-path $(KUBE_PEER) --target-dir $(target_folder)/peers

bench-isolation: build ## Measure a good plugin beside eight rogues, and how soon a dropped-in one reconciles
	$(CARGO) test $(HOST) --test e2e isolation:: -- --ignored --nocapture --test-threads 1

tools: ## Install the missing tools under .tools/
	@scripts/tools.sh
