//! What one text may cost.

/// The longest text that is read.
pub const MAX_BYTES: usize = 64 << 20;
/// The most keys and values in one text. Provider manifests have about 30,000 per MiB.
pub const MAX_NODES: usize = 4_000_000;
/// The deepest nesting of lists and mappings, aliases included. Whatever passes is within `serde_json`'s limit too.
pub const MAX_DEPTH: usize = 100;
/// Roughly the most memory that one text may fill with copies of its anchored values.
pub const MAX_ALIAS_BYTES: usize = 32 << 20;
/// A document is read again after each place that is respelled. Past this many bytes, such a place is an error.
pub(crate) const MAX_REREAD_BYTES: usize = 16 << 20;
