//! Files and labels of container images. Needs [`Plugin::may_pull_images`](crate::Plugin::may_pull_images).

use std::collections::BTreeMap;

use crate::wit::oci;
pub use crate::wit::oci::Entry;
use crate::{ApiError, Context, Key};

/// One image, with its layers flattened. The host caches it, so opening it on each reconcile is cheap.
pub struct Image(oci::Image);

impl Image {
    /// Resolves a reference by tag or digest; a malformed one is a [`BadRequest`](crate::ErrorKind::BadRequest).
    ///
    /// The host reads the pull secret, which takes the `get` verb on it. A missing one means an anonymous pull.
    pub fn open(cx: &Context, reference: &str, pull_secret: Option<&Key>) -> Result<Self, ApiError> {
        let source = oci::Source::new(reference);
        if let Some(secret) = pull_secret {
            source.set_pull_secret(&cx.cluster, &secret.to_wit());
        }
        Ok(Self(source.open()?))
    }

    /// The digest that the reference resolved to.
    pub fn digest(&self) -> String {
        self.0.digest()
    }

    /// The labels of the image's configuration.
    pub fn labels(&self) -> BTreeMap<String, String> {
        self.0.labels().into_iter().collect()
    }

    /// The entries of a directory, sorted by name, if there is one.
    pub fn list(&self, path: &str) -> Result<Option<Vec<Entry>>, ApiError> {
        Ok(self.0.list_directory(path)?)
    }

    /// The content of a file, if there is one.
    pub fn read(&self, path: &str) -> Result<Option<Vec<u8>>, ApiError> {
        Ok(self.0.read_file(path)?)
    }
}
