//! Reads the profiles of the listed images.

use std::collections::BTreeMap;

use bulkhead_sdk::oci::Image;
use bulkhead_sdk::prelude::*;
use provider_profile::{MANIFESTS_FILE, METADATA_FILE, Metadata, PROFILES_DIR};

use crate::component::{Candidate, Component, Renderer, replace_image};
use crate::report::{Report, Severity};
use crate::settings::{ImageList, Settings};

/// What one subdirectory of [`PROFILES_DIR`] holds.
enum Profile {
    /// No profile, or one for another platform.
    Ignored,
    Invalid(String),
    Selected(Box<Candidate>),
}

/// The profiles for `platform`. Unreadable images and invalid profiles go to the report.
pub fn read(
    cx: &Context,
    settings: &Settings,
    renderer: &Renderer,
    images: &ImageList,
    platform: &str,
    report: &mut Report,
) -> Vec<Candidate> {
    let mut keys_by_reference = BTreeMap::<&str, Vec<&str>>::new();
    for (key, reference) in images {
        keys_by_reference.entry(reference).or_default().push(key);
    }
    let pull_secret = Key::new(&settings.pull_secret.namespace, &settings.pull_secret.name);
    let mut candidates = Vec::new();
    for (reference, keys) in keys_by_reference {
        let subject = format!("image {}", keys.join(", "));
        let profiles = Image::open(cx, reference, Some(&pull_secret))
            .and_then(|image| Reader { image, reference, platform, renderer }.profiles());
        match profiles {
            Err(error) if error.kind == ErrorKind::BadRequest => report.note(Severity::Invalid, &subject, error),
            Err(error) => report.note(Severity::Transient, &subject, error),
            Ok(profiles) => {
                for (directory, profile) in profiles {
                    match profile {
                        Profile::Ignored => {}
                        Profile::Selected(candidate) => candidates.push(*candidate),
                        Profile::Invalid(cause) => {
                            report.note(Severity::Invalid, &format!("{subject}, profile {directory}"), cause);
                        }
                    }
                }
            }
        }
    }
    candidates
}

struct Reader<'a> {
    image: Image,
    reference: &'a str,
    platform: &'a str,
    renderer: &'a Renderer,
}

impl Reader<'_> {
    fn profiles(&self) -> Result<Vec<(String, Profile)>, ApiError> {
        let directories = self.image.list(PROFILES_DIR)?.into_iter().flatten().filter(|entry| entry.directory);
        directories.map(|entry| self.profile(&entry.name).map(|profile| (entry.name, profile))).collect()
    }

    fn profile(&self, directory: &str) -> Result<Profile, ApiError> {
        let entries = self.image.list(&format!("{PROFILES_DIR}/{directory}"))?.unwrap_or_default();
        let has = |file| entries.iter().any(|entry| entry.name == file && !entry.directory);
        match (has(METADATA_FILE), has(MANIFESTS_FILE)) {
            (false, false) => return Ok(Profile::Ignored),
            (false, true) => return Ok(Profile::Invalid(format!("{METADATA_FILE} is missing"))),
            (true, false) => return Ok(Profile::Invalid(format!("{MANIFESTS_FILE} is missing"))),
            (true, true) => {}
        }
        let metadata = match self.file(directory, METADATA_FILE)?.and_then(|text| parse_metadata(&text)) {
            Ok(metadata) if metadata.applies_to(self.platform) => metadata,
            Ok(_) => return Ok(Profile::Ignored),
            Err(cause) => return Ok(Profile::Invalid(format!("{METADATA_FILE}: {cause}"))),
        };
        let id = format!("{}/{directory}", metadata.name);
        let component = self.file(directory, MANIFESTS_FILE)?.and_then(|text| self.render(&id, metadata, text));
        let component = component.map_err(|cause| format!("{MANIFESTS_FILE}: {cause}"));
        Ok(Profile::Selected(Box::new(Candidate { id, component })))
    }

    /// A file that is too large is its profile's fault, the inner error. Any other failure is the whole image's.
    fn file(&self, directory: &str, name: &str) -> Result<Result<Vec<u8>, String>, ApiError> {
        match self.image.read(&format!("{PROFILES_DIR}/{directory}/{name}")) {
            Ok(content) => Ok(content.ok_or_else(|| "not a regular file".into())),
            Err(error) if error.kind == ErrorKind::LimitExceeded => Ok(Err(error.message)),
            Err(error) => Err(error),
        }
    }

    fn render(&self, id: &str, metadata: Metadata, text: Vec<u8>) -> Result<Component, String> {
        let placeholder = metadata.self_image_ref.clone();
        let fill_in = |text| match placeholder {
            Some(placeholder) => replace_image(text, &placeholder, self.reference),
            None => Ok(text),
        };
        self.renderer.render(id.into(), metadata, Some(self.reference.into()), text, fill_in)
    }
}

/// The attributes end up in the inventory, which all components share and which must fit in a ConfigMap.
fn parse_metadata(text: &[u8]) -> Result<Metadata, String> {
    const MAX_BYTES: usize = 64 << 10;
    if text.len() > MAX_BYTES {
        return Err(format!("larger than the limit of {} KiB", MAX_BYTES >> 10));
    }
    let text = str::from_utf8(text).map_err(|error| format!("not UTF-8: {error}"))?;
    Metadata::parse(text).map_err(|error| error.to_string())
}
