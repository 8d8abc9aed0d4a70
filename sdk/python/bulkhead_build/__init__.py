"""Builds a project's component: `python -m bulkhead_build plugins/NAME.wasm`, which is what `make build` runs."""
