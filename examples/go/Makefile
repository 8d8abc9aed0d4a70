PLUGIN := plugins/greeter.wasm
# Not empty while `make dev` runs.
DEV := $(wildcard plugins/.dev.sock)

component:
	$(BULKHEAD) build-go plugin --output $(PLUGIN)

unit:
	go test ./...

lint:
	! gofmt -l . | grep .
	go vet ./...

fmt:
	gofmt -w .

include ../common.mk
