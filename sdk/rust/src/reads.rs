//! The JSON of the objects that a run has read by name or written, so that editing one takes no second request.

use serde_json::Value;

use crate::wit::watches::Shape;
use crate::{Key, Kind, ObjectMeta};

/// Past either, the latest entry gives way to the next. The first ones stay, since a run begins with its own object.
const MOST_OBJECTS: usize = 16;
const MOST_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct Reads(Vec<Read>);

struct Read {
    key: Key,
    shape: &'static Shape,
    json: Vec<u8>,
}

/// An object as it is stored, as far as a shape shows it.
pub(crate) struct View {
    pub object: Value,
    pub shape: &'static Shape,
}

impl Reads {
    pub fn add(&mut self, key: &Key, shape: &'static Shape, json: Vec<u8>) {
        let bytes: usize = self.0.iter().map(|read| read.json.len()).sum();
        if self.0.len() >= MOST_OBJECTS || bytes > MOST_BYTES {
            self.0.pop();
        }
        self.0.push(Read { key: key.clone(), shape, json });
    }

    /// The latest read of this very version of the object.
    pub fn find(&self, kind: &Kind, meta: &ObjectMeta) -> Option<View> {
        self.0.iter().rev().filter(|read| read.key.name == meta.name).find_map(|read| {
            let object: Value = serde_json::from_slice(&read.json).ok()?;
            let is_kind = object["apiVersion"] == *kind.api_version && object["kind"] == *kind.kind;
            let stored = &object["metadata"];
            let is_version = stored["uid"] == meta.uid && stored["resourceVersion"] == meta.resource_version;
            (is_kind && is_version).then_some(View { object, shape: read.shape })
        })
    }
}

impl View {
    /// Whether it has all that is stored at this path.
    pub fn is_complete(&self, path: &[String]) -> bool {
        match self.shape {
            Shape::Whole => true,
            Shape::Metadata => path.first().is_some_and(|field| field == "metadata"),
            Shape::Fields(kept) => kept.iter().any(|kept| path.starts_with(kept)),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn meta(name: &str, version: &str) -> ObjectMeta {
        ObjectMeta { name: name.into(), uid: name.into(), resource_version: version.into(), ..ObjectMeta::default() }
    }

    #[test]
    fn the_first_and_the_latest_read_are_kept_for_their_own_version_and_kind() {
        let mut reads = Reads::default();
        for name in 0..100 {
            let meta = meta(&name.to_string(), "7");
            let object = json!({"apiVersion": "v1", "kind": "Pod", "metadata": meta});
            reads.add(&meta.key(), &Shape::Whole, object.to_string().into());
        }
        let has = |kind, name, version| reads.find(&Kind::new("v1", kind), &meta(name, version)).is_some();
        assert!(has("Pod", "0", "7") && has("Pod", "99", "7"));
        assert!(!has("Pod", "50", "7") && !has("Pod", "0", "8") && !has("Node", "0", "7"));
    }
}
