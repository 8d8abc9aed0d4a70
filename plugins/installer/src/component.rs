//! Renders a text of manifests into a component: the unit that is installed, ordered and recorded.

use std::collections::BTreeSet;

use bulkhead_yaml::MAX_BYTES;
use provider_profile::{Metadata, ObjectId};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::expand::expand;
use crate::manifest::Manifest;
use crate::settings::Settings;

/// What the ID of a component from transport ConfigMaps starts with. No provider's name has a colon.
pub const LEGACY_PREFIX: &str = "legacy:";

/// Real providers' manifests have about 20,000 in each MiB.
const MAX_MARKS: usize = 400_000;

#[derive(Debug)]
pub struct Component {
    pub id: String,
    pub metadata: Metadata,
    /// The listed reference of the image that it came from, or none if it came from transport ConfigMaps.
    pub image: Option<String>,
    /// The SHA-256 of the rendered text.
    pub content_id: String,
    /// In file order.
    pub manifests: Vec<Manifest>,
}

/// A selected profile or a set of transport ConfigMaps, which may turn out to be invalid.
pub struct Candidate {
    pub id: String,
    pub component: Result<Component, String>,
}

impl Component {
    /// Expands the variables of `text`, has `fill_in` replace its image placeholders, and reads its objects.
    pub fn render(
        id: String,
        metadata: Metadata,
        image: Option<String>,
        text: Vec<u8>,
        settings: &Settings,
        fill_in: impl FnOnce(String) -> Result<String, String>,
    ) -> Result<Self, String> {
        let text = fill_in(expanded(text, settings)?)?;
        let content_id = format!("{:x}", Sha256::digest(&text));
        let mut seen = BTreeSet::new();
        let manifests = parsed(text)?.into_iter().zip(1..).map(|(document, number)| {
            let id = ObjectId::of(&document).map_err(|error| format!("document {number}: {error}"))?;
            if !seen.insert(id.clone()) {
                return Err(format!("{id} is declared twice"));
            }
            Manifest::new(id, document, &metadata.name)
        });
        let manifests = manifests.collect::<Result<_, _>>()?;
        Ok(Self { id, metadata, image, content_id, manifests })
    }

    pub fn is_legacy(&self) -> bool {
        self.image.is_none()
    }
}

fn expanded(text: Vec<u8>, settings: &Settings) -> Result<String, String> {
    let text = String::from_utf8(text).map_err(|error| format!("the manifests are not UTF-8: {error}"))?;
    expand(&text, &|name| settings.variable(name)).map_err(|error| error.to_string())
}

/// Running out of memory would end the pass for all components, and a few MiB of `[{a},{a},...]` would do it. Every
/// mapping, list and item takes a mark to write, so counting those bounds the tree before it is built.
fn parsed(text: String) -> Result<Vec<Value>, String> {
    let is_mark = |pair: &&[u8]| matches!(pair, [b'{' | b'[' | b',' | b':' | b'?', _] | [b'-', ..=b' ']);
    if text.as_bytes().windows(2).filter(is_mark).count() > MAX_MARKS {
        return Err(format!("the YAML has more than the limit of {MAX_MARKS} brackets, commas, colons and list items"));
    }
    bulkhead_yaml::documents(&text).map_err(|error| format!("bad YAML at {error}"))
}

/// Replaces every `placeholder` by `reference`, unless that would make the text too long to read.
pub fn replace_image(text: String, placeholder: &str, reference: &str) -> Result<String, String> {
    let growth = reference.len().saturating_sub(placeholder.len());
    match text.matches(placeholder).count() {
        0 => Ok(text),
        count if count.saturating_mul(growth).saturating_add(text.len()) > MAX_BYTES => {
            Err(format!("filling in the image takes the manifests past the limit of {} MiB", MAX_BYTES >> 20))
        }
        _ => Ok(text.replace(placeholder, reference)),
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    fn render(id: &str, install_order: i64, text: &str) -> Result<Component, String> {
        let name = id.trim_start_matches(LEGACY_PREFIX).split('/').next().unwrap().into();
        let metadata = Metadata { name, install_order, ..Metadata::default() };
        let image = (!id.starts_with(LEGACY_PREFIX)).then(|| "registry.example/provider:1".into());
        Component::render(id.into(), metadata, image, text.into(), &Settings::default(), Ok)
    }

    /// A component of the objects given as `<apiVersion> <Kind> <name>`.
    pub fn component(id: &str, install_order: i64, objects: &[&str]) -> Component {
        let document = |object: &&str| {
            let [api_version, kind, name] = object.split(' ').collect::<Vec<_>>()[..] else { panic!("{object}") };
            format!("---\n{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: {name}}}}}\n")
        };
        render(id, install_order, &objects.iter().map(document).collect::<String>()).unwrap()
    }

    #[test]
    fn the_content_id_is_the_digest_of_the_expanded_text() {
        let empty = render("a/b", 0, "${UNSET}").unwrap();
        assert_eq!(empty.content_id, "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
        assert!(empty.manifests.is_empty());
    }

    #[test]
    fn an_invalid_text_is_refused_with_its_cause() {
        let object = |version| format!("{{apiVersion: a/{version}, kind: K, metadata: {{name: x}}}}\n---\n");
        for (text, cause) in [
            ("\n${".into(), "line 2: this `${`"),
            ("a: [".into(), "bad YAML at line"),
            ("- {a}\n".repeat(MAX_MARKS / 2 + 1), "the YAML has more than the limit"),
            (object("v1") + "{apiVersion: v1}", "document 2: `kind` is missing"),
            (object("v1") + &object("v2"), "K x is declared twice"),
        ] {
            assert!(render("a/b", 0, &text).unwrap_err().starts_with(cause), "{cause}");
        }
    }

    #[test]
    fn filling_in_an_image_is_bounded() {
        assert_eq!(replace_image("<a> a".into(), "a", "aa").as_deref(), Ok("<aa> aa"));
        assert!(replace_image("a".repeat(1 << 16), "a", &"b".repeat(1 << 11)).unwrap_err().contains("64 MiB"));
    }
}
