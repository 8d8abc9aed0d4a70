//! Has no code. Cargo builds a dependency anew for each set of features that is asked of it, and so `cargo test -p` of
//! one crate would build much again. This crate's manifest asks for the features that the whole workspace needs.
//! It is only ever a dev-dependency, so a release build has none of them unasked.
//!
//! `scripts/check-features.sh` names any that are missing.
