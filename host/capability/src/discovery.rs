//! The `discovery` import. Every user of a cluster may ask this much, so it takes no rule.

use bulkhead_runtime::cluster::{ApiGroup, Error, ServedKind, ServerVersion};
use serde::Serialize;

use crate::{Call, Scope};

#[derive(Serialize)]
pub struct Version {}

impl Call for Version {
    const NAME: &'static str = "discovery.version";
    type Reply = ServerVersion;

    async fn perform(self, Scope { authorizer, .. }: &mut Scope) -> Result<Self::Reply, Error> {
        authorizer.cluster.catalog.version(authorizer.wait_turn()).await
    }
}

#[derive(Serialize)]
pub struct Groups {}

impl Call for Groups {
    const NAME: &'static str = "discovery.groups";
    type Reply = Vec<ApiGroup>;

    async fn perform(self, Scope { authorizer, .. }: &mut Scope) -> Result<Self::Reply, Error> {
        authorizer.cluster.catalog.groups(authorizer.wait_turn()).await
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Kinds {
    pub api_version: String,
}

impl Call for Kinds {
    const NAME: &'static str = "discovery.kinds";
    type Reply = Vec<ServedKind>;

    async fn perform(self, Scope { authorizer, .. }: &mut Scope) -> Result<Self::Reply, Error> {
        authorizer.cluster.catalog.kinds(&self.api_version, authorizer.wait_turn()).await
    }
}
