//! The imports that open other clusters, and ask any cluster what it serves.

use wasmtime::component::Resource;

use crate::bindings::wit::{clusters, discovery, types};
use crate::handles::Cluster;
use crate::state::{Answer, State};
use bulkhead_capability::clusters::{Check, Open};
use bulkhead_capability::discovery::{Groups, Kinds, Version};
use bulkhead_runtime::cluster::{ApiGroup, ServedKind, ServerVersion};

impl clusters::Host for State {
    async fn open(&mut self, secret: types::Key, data_key: Option<String>) -> Answer<Option<Resource<Cluster>>> {
        let name = match self.call(Open { key: secret.into(), data_key }).await? {
            Ok(Some(name)) => name,
            other => return Ok(other.map(|_| None)),
        };
        let cluster = self.handles.hold(0, ())?;
        self.handles.direct(&cluster, Some(name))?;
        Ok(Ok(Some(cluster)))
    }

    async fn check(&mut self, cluster: Resource<Cluster>) -> Answer<()> {
        match self.handles.cluster_of(&cluster)? {
            Some(cluster) => self.call(Check { cluster }).await,
            None => Ok(Ok(())),
        }
    }
}

impl discovery::Host for State {
    async fn version(&mut self, cluster: Resource<Cluster>) -> Answer<discovery::ServerVersion> {
        let convert =
            |ServerVersion { major, minor, git_version }| discovery::ServerVersion { major, minor, git_version };
        Ok(self.call_in(cluster, Version {}).await?.map(convert))
    }

    async fn groups(&mut self, cluster: Resource<Cluster>) -> Answer<Vec<discovery::ApiGroup>> {
        let convert = |ApiGroup { name, api_versions }| discovery::ApiGroup { name, api_versions };
        Ok(self.call_in(cluster, Groups {}).await?.map(|groups| groups.into_iter().map(convert).collect()))
    }

    async fn kinds(&mut self, cluster: Resource<Cluster>, api_version: String) -> Answer<Vec<discovery::ServedKind>> {
        let kinds = self.call_in(cluster, Kinds { api_version: api_version.clone() }).await?;
        let convert = |ServedKind { kind, plural, namespaced, verbs, subresources }| {
            let kind = types::Kind { api_version: api_version.clone(), kind };
            discovery::ServedKind { kind, plural, namespaced, verbs, subresources }
        };
        Ok(kinds.map(|kinds| kinds.into_iter().map(convert).collect()))
    }
}
