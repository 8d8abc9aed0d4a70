//go:build !wasm

// With an assembly file in the package, the imports need no bodies. So editors and go vet work for any platform.
