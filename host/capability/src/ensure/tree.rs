//! What JSON takes as a tree of `serde_json` values, which can be over a hundred times its length.

use bulkhead_runtime::cluster::{Error, ErrorKind};
use bulkhead_yaml::json::split_strings;

/// The largest CRDs in use have a third as many.
const MOST_VALUES: usize = 100_000;
/// The tree of a shorter text is covered by what its instance has reserved for the arguments of calls.
const LEAST_MEASURED: usize = 4 << 10;

/// A map's first member brings a node with room for eleven.
const MAP_BYTES: usize = 640;
/// A place in a node or a list that is half full, and the least allocations for a name and a string.
const VALUE_BYTES: usize = 192;

pub(super) struct TreeSize {
    values: usize,
    /// With one copy as text, as it is sent.
    pub bytes: usize,
}

impl TreeSize {
    pub fn of(json: &str) -> Self {
        let mut values = 0;
        let mut maps = 0;
        for piece in split_strings(json).filter(|piece| !piece.starts_with('"')) {
            values += piece.matches([',', '{', '[']).count();
            // The name of a first member follows.
            maps += usize::from(piece.trim_end().ends_with('{'));
        }
        Self { values, bytes: maps * MAP_BYTES + values * VALUE_BYTES + 2 * json.len() }
    }
}

/// The bytes to reserve before an object is parsed. Fails if it is too large for that.
pub(super) fn bytes_to_reserve(object: &str) -> Result<usize, Error> {
    if object.len() < LEAST_MEASURED {
        return Ok(0);
    }
    let size = TreeSize::of(object);
    if size.values > MOST_VALUES {
        let message = format!("the object has over {MOST_VALUES} values, which is too many for ensure: use apply");
        return Err(Error::new(ErrorKind::LimitExceeded, message));
    }
    Ok(size.bytes)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_counts_by_its_values_and_not_by_what_its_strings_hold() {
        let reserved = |data| bytes_to_reserve(&json!({"data": data}).to_string()).map_err(|error| error.kind);
        let nested = format!("{}0{}", r#"{"":"#.repeat(99), "}".repeat(99));
        let maps = format!(r#"{{"data":[{}]}}"#, vec![nested; 990].join(","));
        assert!(maps.len() < 500_000 && bytes_to_reserve(&maps).unwrap() > 60 << 20);
        assert!(reserved(json!(",{".repeat(250_000))).unwrap() < 1 << 20);
        assert_eq!(reserved(json!({"a": "b"})), Ok(0));
        assert_eq!(reserved(json!(vec![0; MOST_VALUES])), Err(ErrorKind::LimitExceeded));
    }
}
