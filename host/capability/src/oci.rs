//! The `oci` import.

use std::collections::BTreeMap;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use crate::recording::Blob;
use crate::{Call, Scope, client};
use bulkhead_oci::{self as oci, Credentials, EntryKind, Image, Reference};
use bulkhead_runtime::cluster::json::Members;
use bulkhead_runtime::cluster::{Error, ErrorKind, Key, Kind};
use bulkhead_runtime::controller::{Run, Step};

const MOST_OPEN_IMAGES: usize = 512;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Open {
    pub reference: String,
    pub pull_secret: Option<Key>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Opened {
    /// Stands for the image in this reconcile's further calls.
    pub image: ImageId,
    pub digest: String,
    pub labels: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ImageId(usize);

impl Call for Open {
    const NAME: &'static str = "oci.open";
    type Reply = Opened;

    async fn perform(self, scope: &mut Scope) -> Result<Opened, Error> {
        let reference: Reference = self.reference.parse().map_err(from_oci)?;
        scope.plugin.authorizer.require_registry(reference.registry())?;
        if scope.images.len() >= MOST_OPEN_IMAGES {
            return Err(Error::new(
                ErrorKind::LimitExceeded,
                format_args!("a reconcile may open {MOST_OPEN_IMAGES} images"),
            ));
        }
        let secret = match self.pull_secret {
            Some(key) => {
                client::Get { options: client::Options::new(Kind::new("v1", "Secret")).into(), key }
                    .perform(scope)
                    .await?
            }
            None => None,
        };
        scope.plugin.authorizer.wait_turn().await;
        let image = scope
            .plugin
            .images
            .open(&reference, credentials(secret.as_deref(), &reference)?)
            .await
            .map_err(from_oci)?;
        let id = ImageId(scope.images.len());
        scope.images.push(image.clone());
        if let Some(memory) = &scope.images_memory {
            memory.set(scope.images.iter().map(Image::memory).sum());
        }
        scope.run.reserve_for_reply(image.memory()).await?;
        Ok(Opened { image: id, digest: image.digest().into(), labels: image.labels().clone() })
    }

    fn step(&self, _: &Run) -> Option<Step> {
        let reference: Reference = self.reference.parse().ok()?;
        Some(Step::new("open", format!("an image of {}", reference.registry()).into(), None))
    }
}

/// Those in a pull secret, given as JSON. With no Secret, or no Docker configuration in it, the pull is anonymous.
pub fn credentials(secret: Option<&str>, reference: &Reference) -> Result<Credentials, Error> {
    let data = Members::of(Members::of(secret.unwrap_or_default()).get("data").unwrap_or_default());
    let file = |name| {
        let encoded = data.text(name).filter(|config| !config.is_empty());
        encoded.map(|config| STANDARD.decode(&*config)).transpose().map_err(|_| Error::unreadable("a pull secret"))
    };
    match (file(".dockerconfigjson")?, file(".dockercfg")?) {
        (Some(config), _) => Credentials::from_docker_config(&config, reference).map_err(from_oci),
        (None, Some(config)) => Credentials::from_dockercfg(&config, reference).map_err(from_oci),
        (None, None) => Ok(Credentials::anonymous()),
    }
}

#[derive(Serialize)]
pub struct ListDirectory {
    pub image: ImageId,
    pub path: String,
}

impl Call for ListDirectory {
    const NAME: &'static str = "oci.list-directory";
    /// Each entry's name, and whether it is a directory.
    type Reply = Option<Vec<(String, bool)>>;

    async fn perform(self, scope: &mut Scope) -> Result<Self::Reply, Error> {
        let entries = self.image.find(scope)?.list(&self.path).await.map_err(from_oci)?;
        Ok(entries.map(|all| all.into_iter().map(|entry| (entry.name, entry.kind == EntryKind::Directory)).collect()))
    }
}

#[derive(Serialize)]
pub struct ReadFile {
    pub image: ImageId,
    pub path: String,
}

impl Call for ReadFile {
    const NAME: &'static str = "oci.read-file";
    type Reply = Option<Blob>;

    async fn perform(self, scope: &mut Scope) -> Result<Self::Reply, Error> {
        let image = self.image.find(scope)?;
        let most = scope.plugin.limits.reply_bytes.as_u64();
        if let Some(size) = image.file_size(&self.path).await.map_err(from_oci)?.filter(|size| *size <= most) {
            scope.run.reserve_for_reply(size as usize).await?;
        }
        Ok(image.read(&self.path, most).await.map_err(from_oci)?.map(Blob))
    }
}

impl ImageId {
    fn find(self, scope: &Scope) -> Result<&Image, Error> {
        scope.images.get(self.0).ok_or_else(|| Error::bad_request("the image was opened in an earlier reconcile"))
    }
}

fn from_oci(error: oci::Error) -> Error {
    let kind = match error.kind() {
        oci::ErrorKind::BadReference => ErrorKind::BadRequest,
        oci::ErrorKind::NotFound => ErrorKind::NotFound,
        oci::ErrorKind::Denied => ErrorKind::Forbidden,
        oci::ErrorKind::TooLarge => ErrorKind::LimitExceeded,
        oci::ErrorKind::Invalid => ErrorKind::Invalid,
        oci::ErrorKind::Unavailable => ErrorKind::Unavailable,
    };
    Error::new(kind, error)
}
