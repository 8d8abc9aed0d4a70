//! The Secrets that a plugin's grant names, as the host reads them.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use bulkhead_budget::Account;
use bulkhead_runtime::cluster::{Cluster, Error, ErrorKind, Key};
use bulkhead_runtime::controller::{FollowedSecret, Run, SecretData};

/// All are followed from the plugin's start, so that the status shows a missing one before any request needs it.
pub(super) struct Secrets(BTreeMap<Key, Arc<FollowedSecret>>);

impl Secrets {
    pub fn follow<'a>(keys: impl IntoIterator<Item = &'a Key>, cluster: &Cluster, account: &Arc<Account>) -> Self {
        Self(keys.into_iter().map(|key| (key.clone(), FollowedSecret::start(cluster, account, key.clone()))).collect())
    }

    /// The key runs again when the answer changes.
    pub async fn read(&self, key: &Key, run: &Run) -> Result<Secret, Error> {
        let unknown = || Error::new(ErrorKind::NotGranted, format_args!("the grant does not name the Secret {key}"));
        let followed = self.0.get(key).ok_or_else(unknown)?.clone();
        Ok(Secret { data: followed.read(run).await?, followed })
    }

    /// For the status. None until it has been read.
    pub fn peek(&self, key: &Key) -> Option<Result<Secret, Error>> {
        let followed = self.0.get(key)?.clone();
        let state = followed.subscribe().borrow().clone()?;
        Some(state.map(|data| Secret { followed, data }))
    }
}

/// One Secret at one moment.
pub(super) struct Secret {
    followed: Arc<FollowedSecret>,
    data: Arc<SecretData>,
}

impl Secret {
    pub fn key(&self) -> &Key {
        &self.followed.key
    }

    /// One value, without the byte order mark and the final line break that a file brings along.
    pub fn text(&self, name: &str) -> Result<&str, Error> {
        let error = |kind, what| Error::new(kind, format_args!("the key {name:?} of the Secret {} {what}", self.key()));
        let bytes = self.data.get(name).ok_or_else(|| error(ErrorKind::NotFound, "does not exist"))?;
        let text = std::str::from_utf8(bytes).map_err(|_| error(ErrorKind::Invalid, "is not UTF-8"))?;
        let text = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
        if text.trim().is_empty() { Err(error(ErrorKind::Invalid, "is empty")) } else { Ok(text) }
    }

    pub fn has_empty(&self, name: &str) -> bool {
        self.data.get(name).is_some_and(|value| value.trim_ascii().is_empty())
    }

    pub fn version(&self) -> SecretVersion {
        SecretVersion { followed: self.followed.clone(), data: Arc::downgrade(&self.data) }
    }
}

/// Stands for the data that a Secret once had, and does not keep it.
#[derive(Clone)]
pub(crate) struct SecretVersion {
    followed: Arc<FollowedSecret>,
    data: Weak<SecretData>,
}

impl SecretVersion {
    /// Whether the Secret still has it. The key runs again when the Secret changes.
    pub fn is_current(&self, run: &Run) -> bool {
        matches!(self.followed.read_now(run), Some(Ok(now)) if Arc::as_ptr(&now) == self.data.as_ptr())
    }
}

impl PartialEq for SecretVersion {
    fn eq(&self, other: &Self) -> bool {
        self.data.ptr_eq(&other.data)
    }
}
