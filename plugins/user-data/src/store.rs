//! Finds and writes the plugin's own Secrets. Each change names the version that it was decided on, so none can undo
//! a rotation by the ignition server, or touch a Secret that has just stopped being ours.

use bulkhead_sdk::types::{Metadata, Secret};
use bulkhead_sdk::{ApiError, Context, ErrorKind, Key, ObjectMeta, Selector, Timestamp, Watch, log};
use serde_json::json;

use crate::cluster::HostedCluster;
use crate::failure::{Failure, Reason, Result};
use crate::{names, secrets};

const WATCH: &str = "written";
const BY_CLUSTER: &str = "cluster";

/// Our Secrets name their cluster, which is how those of one that is gone are found.
pub fn watch() -> Watch {
    Watch::of::<Secret>()
        .named(WATCH)
        .labels(Selector::new().is(names::MANAGED_BY, names::BULKHEAD))
        .metadata_only()
        .index(BY_CLUSTER, &format!("metadata.annotations[{}]", names::CLUSTER))
        .key_by_annotation(names::CLUSTER)
}

/// The Secrets of the cluster that is being reconciled.
pub struct Store<'a>(pub &'a Context);

impl Store<'_> {
    pub fn ours(&self) -> Result<Vec<ObjectMeta>> {
        let cluster = self.0.key();
        let named = self.0.watch::<Metadata<Secret>>(WATCH).query().index(BY_CLUSTER, &cluster.to_string()).fetch()?;
        Ok(named.into_iter().map(|it| it.metadata).filter(|secret| secrets::is_ours(secret, cluster)).collect())
    }

    pub fn foreign(&self, cluster: &HostedCluster) -> Result<Option<Key>> {
        let namespace = cluster.control_plane_namespace();
        for label in [names::NODE_POOL, names::MANAGED_BY_KARPENTER] {
            let query = self.0.cache::<Metadata<Secret>>().query().namespace(&namespace);
            let labelled = query.labels(&Selector::new().has(label)).fetch()?;
            if let Some(secret) = labelled.iter().find(|secret| secrets::is_foreign(&secret.metadata, cluster)) {
                return Ok(Some(secret.metadata.key()));
            }
        }
        Ok(None)
    }

    /// The Secret of this name, which must be ours if it exists.
    pub fn get(&self, key: &Key) -> Result<Option<Secret>> {
        match self.0.api::<Secret>().get(key)? {
            Some(secret) if !secrets::is_ours(&secret.metadata, self.0.key()) => Err(Reason::WriteFailed
                .because(format!("Secret {key} is in the way: it is not this plugin's, so delete it to go on"))),
            secret => Ok(secret),
        }
    }

    /// Creates the Secret, or patches whatever `fill` changes in the existing one.
    pub fn put(&self, key: &Key, existing: Option<Secret>, fill: impl FnOnce(&mut Secret)) -> Result<Secret> {
        let api = self.0.api::<Secret>();
        if let Some(mut secret) = existing {
            if api.edit(&mut secret, fill).map_err(|error| refused("update", key, &error))? {
                log::info!(secret = key; "updated a Secret");
            }
            return Ok(secret);
        }
        let mut secret = Secret { metadata: ObjectMeta::of(key), ..Secret::default() };
        fill(&mut secret);
        let secret = api.create(&secret).map_err(|error| refused("create", key, &error))?;
        log::info!(secret = key; "created a Secret");
        Ok(secret)
    }

    pub fn expire(&self, secret: &ObjectMeta, expiry: Timestamp) -> Result<()> {
        let key = secret.key();
        let patch = json!({"metadata": {"annotations": {names::TOKEN_EXPIRY: expiry}}});
        let api = self.0.api::<Metadata<Secret>>().if_version(&secret.resource_version);
        api.merge_patch(&key, &patch).map_err(|error| refused("update", &key, &error))?;
        log::info!(secret = key, expiry = expiry; "retired a token");
        Ok(())
    }

    pub fn delete(&self, secret: &ObjectMeta) -> Result<()> {
        let key = secret.key();
        let api = self.0.api::<Secret>().if_version(&secret.resource_version);
        if api.delete(secret).map_err(|error| refused("delete", &key, &error))? {
            log::info!(secret = key; "deleted a Secret");
        }
        Ok(())
    }
}

fn refused(verb: &str, key: &Key, error: &ApiError) -> Failure {
    let message = format!("cannot {verb} Secret {key}: {error}");
    match error.kind {
        ErrorKind::Conflict | ErrorKind::AlreadyExists => Failure::Race(message),
        ErrorKind::NotFound if verb != "create" => Failure::Race(message),
        ErrorKind::NotLeader => Failure::Unanswered(message),
        _ => Reason::WriteFailed.because(message),
    }
}
