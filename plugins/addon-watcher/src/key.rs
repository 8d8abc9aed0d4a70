//! How the settings and a work's annotations name an object on the hub.

use bulkhead_sdk::{Key, names};

/// Reads `namespace/name`, if a Secret or ConfigMap could be called that.
pub fn parse_key(text: &str) -> Option<Key> {
    let (namespace, name) = text.split_once('/')?;
    (names::is_namespace(namespace) && names::is_object_name(name)).then(|| Key::new(namespace, name))
}
