//! The Secrets that a run was given. They are kept until it ends, to take their values out of what it says.

use std::borrow::Cow;
use std::sync::Arc;

use crate::cluster::{Kind, Object};
use crate::redact::{prefixes_of, redact_secrets};

const MOST_SECRETS: usize = 100_000;
/// Of those that no cache holds.
const MOST_COPIED_BYTES: usize = 4 << 20;
const WITHHELD: &str = "<withheld: the run has read more Secret data than the host can mask>";

#[derive(Default)]
pub(super) struct GivenSecrets {
    secrets: Vec<Secret>,
    /// Of each Secret, once a text has needed them. With these, a run that logs many lines parses its Secrets only once.
    prefixes: Vec<Vec<Box<str>>>,
    copied_bytes: usize,
    is_incomplete: bool,
}

enum Secret {
    Cached(Arc<Object>),
    Copied(String),
}

impl Secret {
    fn json(&self) -> String {
        match self {
            Self::Cached(object) => object.to_json(&Kind::new("v1", "Secret")),
            Self::Copied(json) => json.clone(),
        }
    }
}

impl GivenSecrets {
    pub fn add_cached(&mut self, secret: &Arc<Object>) {
        if !matches!(self.secrets.last(), Some(Secret::Cached(last)) if Arc::ptr_eq(last, secret)) {
            self.add(|| Secret::Cached(secret.clone()));
        }
    }

    pub fn add_json(&mut self, secret: &str) {
        self.copied_bytes = self.copied_bytes.saturating_add(secret.len());
        self.add(|| Secret::Copied(secret.into()));
    }

    fn add(&mut self, secret: impl FnOnce() -> Secret) {
        if self.is_incomplete || self.copied_bytes > MOST_COPIED_BYTES || self.secrets.len() >= MOST_SECRETS {
            *self = Self { is_incomplete: true, ..Self::default() };
        } else {
            self.secrets.push(secret());
        }
    }

    pub fn redact<'a>(&mut self, text: &'a str) -> Cow<'a, str> {
        if self.is_incomplete {
            return WITHHELD.into();
        }
        if self.secrets.is_empty() {
            return text.into();
        }
        let unparsed = &self.secrets[self.prefixes.len()..];
        self.prefixes.extend(unparsed.iter().map(|secret| prefixes_of(&secret.json())));
        let all = self.secrets.iter().zip(&self.prefixes);
        let quoted = all.filter(|(_, prefixes)| prefixes.iter().any(|prefix| text.contains(&**prefix)));
        redact_secrets(text, quoted.map(|(secret, _)| secret.json())).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_counts_whenever_it_came_and_past_the_limit_no_text_is_shown() {
        let mut given = GivenSecrets::default();
        given.add_json(r#"{"data": {"user": "YWRtaW4="}}"#);
        assert_eq!(given.redact("admin hunter2"), "<data.user of a Secret> hunter2");
        given.add_json(r#"{"data": {"password": "aHVudGVyMg=="}}"#);
        assert_eq!(given.redact("bad: hunter2"), "bad: <data.password of a Secret>");
        given.add_json(&" ".repeat(MOST_COPIED_BYTES));
        given.add_json("{}");
        assert_eq!(given.redact("anything"), WITHHELD);
    }
}
