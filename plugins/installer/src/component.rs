//! Renders a text of manifests into a component: the unit that is installed, ordered and recorded.

use std::cell::Cell;
use std::collections::BTreeSet;

use bulkhead_yaml::MAX_BYTES;
use provider_profile::Metadata;
use sha2::{Digest, Sha256};

use crate::documents;
use crate::manifest::Manifest;
use crate::variables::Variables;

/// What the ID of a component from transport ConfigMaps starts with. No provider's name has a colon.
pub const LEGACY_PREFIX: &str = "legacy:";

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
    pub fn is_legacy(&self) -> bool {
        self.image.is_none()
    }
}

/// Renders all the components of one pass.
pub struct Renderer {
    variables: Variables,
    /// A pass holds all components at once. Running out of memory would end it for all, so they share one limit.
    room: Cell<usize>,
}

impl Renderer {
    pub fn new(variables: Variables) -> Self {
        Self { variables, room: Cell::new(MAX_BYTES) }
    }

    /// Expands the variables of `text`, has `fill_in` replace its image placeholders, and reads its objects.
    pub fn render(
        &self,
        id: String,
        metadata: Metadata,
        image: Option<String>,
        text: Vec<u8>,
        fill_in: impl FnOnce(String) -> Result<String, String>,
    ) -> Result<Component, String> {
        self.room_after(text.len())?;
        let text = self.variables.expand(&documents::decode(text)?)?;
        let text = fill_in(text)?;
        self.room_after(text.len())?;
        let content_id = format!("{:x}", Sha256::digest(&text));

        let mut manifests = Vec::new();
        let mut seen = BTreeSet::new();
        let mut size = 0;
        for (id, object) in documents::objects(text)? {
            if !seen.insert(id.clone()) {
                return Err(format!("{id} is declared twice"));
            }
            let manifest = Manifest::new(id, object, &metadata.name)?;
            size += manifest.body.get().len();
            self.room_after(size)?;
            manifests.push(manifest);
        }
        self.room.set(self.room_after(size)?);
        Ok(Component { id, metadata, image, content_id, manifests })
    }

    fn room_after(&self, bytes: usize) -> Result<usize, String> {
        let too_large =
            || format!("this takes the manifests of all components past the limit of {} MiB", MAX_BYTES >> 20);
        self.room.get().checked_sub(bytes).ok_or_else(too_large)
    }
}

/// Replaces every `placeholder` by `reference`, unless that would make the text too long to read.
pub fn replace_image(text: String, placeholder: &str, reference: &str) -> Result<String, String> {
    let count = text.matches(placeholder).count();
    if count == 0 {
        return Ok(text);
    }
    let length = count.saturating_mul(reference.len()).saturating_add(text.len() - count * placeholder.len());
    if length > MAX_BYTES {
        return Err(format!("filling in the image takes the manifests past the limit of {} MiB", MAX_BYTES >> 20));
    }
    // `str::replace` would let its buffer grow to twice the size.
    let mut replaced = String::with_capacity(length);
    let mut pieces = text.split(placeholder);
    replaced.extend(pieces.next());
    replaced.extend(pieces.flat_map(|piece| [reference, piece]));
    Ok(replaced)
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::tls::Tls;

    pub fn renderer() -> Renderer {
        Renderer::new(Variables { given: [].into(), tls: Ok(Tls::default()) })
    }

    fn render(id: &str, install_order: i64, text: &str) -> Result<Component, String> {
        let name = id.trim_start_matches(LEGACY_PREFIX).split('/').next().unwrap().into();
        let metadata = Metadata { name, install_order, ..Metadata::default() };
        let image = (!id.starts_with(LEGACY_PREFIX)).then(|| "registry.example/provider:1".into());
        renderer().render(id.into(), metadata, image, text.into(), Ok)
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
        let object = |version: &str| format!("{{apiVersion: a/{version}, kind: K, metadata: {{name: x}}}}\n---\n");
        for (text, cause) in [
            ("\n${".into(), "line 2: this `${`"),
            ("a: [".into(), "bad YAML at line"),
            (object(&"v".repeat(3 << 20)), "K x is larger than the API server's limit"),
            (object("v1") + "{apiVersion: v1}", "document 2: `kind` is missing"),
            (object("v1") + &object("v2"), "K x is declared twice"),
        ] {
            assert!(render("a/b", 0, &text).unwrap_err().starts_with(cause), "{cause}");
        }
    }

    #[test]
    fn components_share_their_room_and_one_that_does_not_fit_takes_none() {
        let renderer = Renderer { room: Cell::new(1000), ..renderer() };
        let fits = |bytes| {
            let text = format!("{{apiVersion: v1, kind: K, metadata: {{name: x}}, a: {}}}", "a".repeat(bytes));
            renderer.render("a/x".into(), Metadata::default(), None, text.into(), Ok).is_ok()
        };
        assert_eq!([400, 400, 100].map(fits), [true, false, true]);
    }

    #[test]
    fn filling_in_an_image_is_bounded() {
        assert_eq!(replace_image("<a> a".into(), "a", "aa").as_deref(), Ok("<aa> aa"));
        assert!(replace_image("a".repeat(1 << 16), "a", &"b".repeat(1 << 11)).unwrap_err().contains("64 MiB"));
    }
}
