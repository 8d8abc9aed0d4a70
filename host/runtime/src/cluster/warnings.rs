//! Logs what the API server says in `Warning` headers, once for each plugin that it concerns.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};

use http::HeaderValue;
use parking_lot::Mutex;

use super::Kind;
use bulkhead_telemetry::logging::one_line;

/// A webhook can warn of each object in other words. Past this many, a plugin's further warnings are dropped.
const MOST_WARNINGS: usize = 100;
const LONGEST_WARNING: usize = 1024;

/// The warnings that were logged for one plugin, or by default for the host.
#[derive(Debug, Default)]
pub(super) struct WarningLog {
    plugin: Option<String>,
    logged: Mutex<HashSet<String>>,
}

impl WarningLog {
    pub fn of(plugin: &str) -> Self {
        Self { plugin: Some(plugin.into()), logged: Mutex::default() }
    }

    pub fn warn(&self, text: &str) {
        let mut logged = self.logged.lock();
        if logged.len() < MOST_WARNINGS && logged.insert(text.into()) {
            tracing::warn!(plugin = self.plugin, "the API server warns: {}", one_line(text));
        }
    }
}

/// Those for the host's own requests. Watches are shared, so theirs go to each plugin that watches the kind.
#[derive(Default)]
pub(super) struct HostWarnings {
    own: WarningLog,
    kinds: Mutex<HashMap<Kind, Watched>>,
}

#[derive(Default)]
struct Watched {
    /// For plugins that join a cache which is already filled.
    texts: HashSet<String>,
    plugins: Vec<Weak<WarningLog>>,
}

impl HostWarnings {
    pub fn share(&self, kind: &Kind, plugin: &Arc<WarningLog>) {
        let mut kinds = self.kinds.lock();
        let watched = kinds.entry(kind.clone()).or_default();
        watched.plugins.retain(|known| known.upgrade().is_some_and(|known| !Arc::ptr_eq(&known, plugin)));
        watched.plugins.push(Arc::downgrade(plugin));
        watched.texts.iter().for_each(|text| plugin.warn(text));
    }

    pub fn warn(&self, listed: Option<&Kind>, text: &str) {
        let mut kinds = self.kinds.lock();
        let Some(watched) = listed.and_then(|kind| kinds.get_mut(kind)) else { return self.own.warn(text) };
        if watched.texts.len() < MOST_WARNINGS && watched.texts.insert(text.into()) {
            watched.plugins.iter().filter_map(Weak::upgrade).for_each(|plugin| plugin.warn(text));
        }
    }
}

/// The texts in a header such as `299 - "one", 299 - "two"`. Other codes are not Kubernetes's.
pub(super) fn texts(header: &HeaderValue) -> Vec<String> {
    let header = String::from_utf8_lossy(header.as_bytes());
    let mut characters = header.chars();
    let mut texts = Vec::new();
    while !characters.as_str().is_empty() {
        let code_and_agent: String = characters.by_ref().take_while(|it| *it != '"').collect();
        let mut text = String::new();
        while let Some(character) = characters.next().filter(|it| *it != '"') {
            text.extend(if character == '\\' { characters.next() } else { Some(character) });
        }
        if code_and_agent.trim_start_matches([',', ' ']).starts_with("299 ") && !text.is_empty() {
            text.truncate(text.floor_char_boundary(LONGEST_WARNING));
            texts.push(text);
        }
    }
    texts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_may_hold_several_warnings_with_quotes_in_them() {
        let header = r#"299 - "unknown field \"a, b\"", 110 cache "stale" "date", 299 - "old""#;
        assert_eq!(texts(&HeaderValue::from_static(header)), [r#"unknown field "a, b""#, "old"]);
        assert!(texts(&HeaderValue::from_static("299 - unquoted")).is_empty());
    }
}
