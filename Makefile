SHELL := bash
.SHELLFLAGS := -eu -o pipefail -c
export PATH := $(CURDIR)/.tools/bin:$(PATH)
CARGO ?= cargo
# More than a small machine has cores, since end-to-end tests mostly wait.
TEST_THREADS ?= 4

# Which tests to run: those whose names contain this.
T ?=
# The build of the host that `make e2e` runs: dev, or release or pgo for a measurement.
export PROFILE ?= dev
# 1 gives a host that needs less CPU time and takes over twice as long to build. See scripts/pgo.sh.
PGO ?= $(if $(filter image bench,$(MAKECMDGOALS)),1,0)
OPTIMISED := $(if $(filter 0,$(PGO)),release,pgo)

WASM := wasm32-unknown-unknown
KUBE_PEER := tests/bench/kube/Cargo.toml
GO_PEER := tests/bench/controller-runtime

crates = $(patsubst %/Cargo.toml,%,$(wildcard $(addsuffix /Cargo.toml,$(1))))
package = $(shell sed -n '/^name = /{s/.*"\(.*\)".*/\1/p;q;}' $(1)/Cargo.toml)
target_folder = $$($(CARGO) metadata --no-deps --format-version 1 | sed 's/.*"target_directory":"\([^"]*\)".*/\1/')
packages = $(foreach crate,$(1),-p $(call package,$(crate)))
component = $(WASM)/plugin/$(subst -,_,$(call package,$(1))).wasm
# $(call build_go,PROFILE'S FOLDER,PACKAGE,NAME IN THE TARGET FOLDER)
build_go = $(target_folder)/$(1)/bulkhead build-go $(2) --output $(target_folder)/$(3).wasm

PLUGINS := $(call crates,plugins/*)
EXAMPLES := $(call crates,examples/*)
TEST_GUESTS := $(EXAMPLES) $(call crates,tests/guests/*)
TOOLS := $(notdir $(call crates,tools/*))
COMMANDS := bulkhead $(TOOLS)

# $(call collect,FOLDER,PROFILE'S FOLDER) gathers the commands and the plugins.
collect = rm -rf $(1) && mkdir -p $(1)/plugins && target=$(target_folder) && \
	$(foreach command,$(COMMANDS),cp "$$target/$(2)/$(command)" $(1)/ &&) \
	$(foreach plugin,$(PLUGINS),cp "$$target/$(call component,$(plugin))" $(1)/$(plugin).wasm &&) true

.PHONY: help run test e2e soak lint lint-peers dist dist-dev examples image build bench peers bench-isolation
.PHONY: commands-dev commands-release plugins example-plugins guests tools lint-sdks bench-edit bench-bundle
.PHONY: test-go lint-go compat commands-pgo
.NOTPARALLEL:

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "make %-15s %s\n", $$1, $$2 }' Makefile

run: dist-dev ## Show the plugins at work on a throwaway control plane
	demo/run dist-dev

test: build ## Run all tests
	$(CARGO) test --workspace -- --test-threads $(TEST_THREADS) $(T)

e2e: commands-$(PROFILE) guests ## Run the end-to-end tests; takes T=NAME, and IGNORED=1 for the measurements
	$(CARGO) test -p bulkhead-e2e -- --test-threads $(TEST_THREADS) $(if $(IGNORED),--ignored --nocapture) $(T)

test-go: commands-dev ## Compare operators in Go as plugins with the same as processes; needs Go, and takes T=NAME
	go -C tests/go build -o $(target_folder)/go/manager ./differential/manager
	$(call build_go,debug,tests/go/differential,go/differential) --manifests tests/go/differential/config
	$(call build_go,debug,tests/go/webhooks,go/webhooks) --manifests tests/go/webhooks/config --http '*'
	$(MAKE) e2e IGNORED=1 T=go::$(T)

compat: commands-dev ## Build LeaderWorkerSet and JobSet as plugins, and run scenarios against them; needs Go
	tests/compat/run $(target_folder)/debug/bulkhead $(target_folder)/go

soak: ## Churn 10,000 objects through faults for ten minutes; takes SOAK_SECONDS, SOAK_OBJECTS and SOAK_SEED
	$(MAKE) e2e PROFILE=release IGNORED=1 T=soak::under_churn

lint: tools ## Check formatting, lints and dependencies
	@scripts/tools.sh lint
	scripts/shellcheck.sh
	scripts/check-features.sh
	scripts/check-dependencies.sh
	$(CARGO) fmt --all --check
	$(CARGO) clippy --workspace --all-targets -- -D warnings

lint-sdks: ## Lint all Python and JavaScript, and run the unit tests of their SDKs; needs Python and Node.js
	$(MAKE) -C sdk/python
	$(MAKE) -C sdk/js

# With the same versions, the modules share what Go compiles. tests/compat is on older ones by design.
lint-go: ## Likewise for the Go SDK, its example and its tests; needs Go
	! gofmt -l sdk/go examples/go tests/go tests/compat | grep .
	for module in sdk/go examples/go tests/go; do \
		cmp $$module/go.sum $(GO_PEER)/go.sum; go -C $$module vet ./...; go -C $$module test -gcflags=github.com/json-iterator/go=-l=4 ./...; \
	done

lint-peers: tools ## Likewise for the benchmark's peers; needs Go
	! gofmt -l tests/bench | grep .
	go -C tests/bench/controller-runtime vet ./...
	go -C tests/bench/controller-runtime vet -tags hundred .
	$(CARGO) fmt --manifest-path $(KUBE_PEER) --check
	$(CARGO) clippy --manifest-path $(KUBE_PEER) --target-dir $(target_folder)/peers -- -D warnings

dist: commands-$(OPTIMISED) plugins ## Put the optimised host, the tools and the plugins into dist/, and an archive of them; takes PGO=1
	@$(call collect,dist,$(OPTIMISED))
	@name=$$(dist/bulkhead --version | tr ' ' -)-$$(uname -sm | tr 'A-Z ' 'a-z-'); \
	files=(dist/*); mkdir dist/$$name; cp -R "$${files[@]}" dist/$$name; \
	tar -C dist -czf dist/$$name.tar.gz $$name; rm -r dist/$$name; echo dist/$$name.tar.gz

dist-dev: commands-dev plugins ## Put the same into dist-dev/, with a host that builds sooner and runs slower
	@$(call collect,dist-dev,debug)

examples: dist example-plugins ## Put the Rust examples into dist/examples/, and try a new project in each language; needs Python, Node.js and Go
	scripts/check-examples.sh

example-plugins: tools
	$(CARGO) build --profile plugin --target $(WASM) $(call packages,$(EXAMPLES))
	@mkdir -p dist/examples && target=$(target_folder) && \
	$(foreach example,$(EXAMPLES),cp "$$target/$(call component,$(example))" dist/examples/$(call package,$(example)).wasm &&) true

image: dist ## Pack the host and the plugins into an OCI image, dist/image.tar; takes PGO=0
	scripts/image.sh dist

build: commands-dev guests ## Build all that the tests run

commands-dev: tools
	$(CARGO) build $(addprefix -p ,$(COMMANDS) workspace-hack)

commands-release: tools
	$(CARGO) build --release $(addprefix -p ,$(COMMANDS))

commands-pgo: guests
	scripts/pgo.sh $(target_folder)
	$(CARGO) build --release $(addprefix -p ,$(TOOLS))
	cp $(addprefix $(target_folder)/release/,$(TOOLS)) $(target_folder)/pgo/

plugins: tools
	$(CARGO) build --profile plugin --target $(WASM) $(call packages,$(PLUGINS))

guests: tools
	$(CARGO) build --profile plugin --target $(WASM) $(call packages,$(PLUGINS) $(TEST_GUESTS))

bench: commands-$(OPTIMISED) peers ## Compare with controller-runtime and kube-rs; needs Go, and takes QUICK=1, PGO=0 and BENCH_FLAGS
	$(CARGO) build --profile plugin --target $(WASM) -p bench-plugin -p webapp
	$(call build_go,$(OPTIMISED),$(GO_PEER)/widgets,peers/controller-runtime) --manifests $(GO_PEER)/role.yaml
	K8S_BIN=$${KUBEBUILDER_ASSETS:-$${K8S_BIN:-}} KUBEBUILDER_ASSETS=$(target_folder)/peers \
	$(CARGO) run --release -p bulkhead-bench -- --host $(target_folder)/$(OPTIMISED)/bulkhead $(if $(QUICK),--quick) $(BENCH_FLAGS)

# The etcd of .tools/ is too old for the streamed lists with which controller-runtime saves memory.
peers: tools
	go -C tests/bench/controller-runtime build -o $(target_folder)/peers/controller-runtime .
	go -C tests/bench/controller-runtime build -tags hundred -o $(target_folder)/peers/controller-runtime-hundred .
	go -C tests/bench/controller-runtime build -o $(target_folder)/peers/controller-runtime-webapp ./webapp
	go -C tests/bench/etcd build -o $(target_folder)/peers/etcd go.etcd.io/etcd/server/v3
	$(CARGO) build --release --manifest-path $(KUBE_PEER) --target-dir $(target_folder)/peers

bench-isolation: ## Measure a good plugin beside twelve rogues, nine clusters beside one that hangs, and a drop-in
	$(MAKE) e2e PROFILE=release IGNORED=1 TEST_THREADS=1 T=isolation::

bench-bundle: ## Measure `bundle` with 500 and 5,000 owners
	$(MAKE) e2e PROFILE=release IGNORED=1 T=bundle::scale::cost

bench-edit: dist ## Measure the time from an edit to its first reconcile under `make dev`; takes OTHER=PATH_OF_BULKHEAD
	scripts/bench-edit.sh dist/bulkhead $(OTHER)

tools: ## Install the missing tools under .tools/
	@scripts/tools.sh
