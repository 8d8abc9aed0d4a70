//! Operators in Go as plugins. `make test-go` builds those of `tests/go` and runs these tests.

mod differential;
mod large;
mod operator;
mod refusals;
mod webhooks;
