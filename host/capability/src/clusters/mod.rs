//! The `clusters` import, and the way of any other call to a cluster that it has opened.
//!
//! `registry` has what a plugin has opened. For each Secret, a `follower` reads the kubeconfig, holds it against the
//! `grant`, and claims a connection, which calls then reach through an `opened`.

mod follower;
mod grant;
mod opened;
pub(crate) mod owners;
mod registry;

use std::sync::Arc;

use bulkhead_runtime::cluster::{Error, Key};
use bulkhead_runtime::controller::{Answer, Notes, Run, Step};
pub use grant::{ANY_NAMESPACE, ClusterGrant};
pub use opened::Opened;
pub use registry::Clusters;
use serde::Serialize;

use self::follower::Source;
use crate::recording::Secrecy;
use crate::{Call, Scope};

/// As Cluster API has it.
const USUAL_DATA_KEY: &str = "value";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Open {
    /// The Secret's.
    pub key: Key,
    pub data_key: Option<String>,
}

impl Call for Open {
    const NAME: &'static str = "clusters.open";
    /// The cluster's name, which stands for it in this reconcile's further calls.
    type Reply = Option<String>;

    async fn perform(self, scope: &mut Scope) -> Result<Self::Reply, Error> {
        let source = self.source()?;
        let authorizer = &scope.plugin.authorizer;
        if !authorizer.grant.clusters.iter().any(|entry| entry.names(&source.secret)) {
            let plugin = &authorizer.plugin;
            let advice = "the plugin must request its namespace, and allow.clusters must name it";
            return Err(
                authorizer.refuse(format!("plugin {plugin} may not open the Secret {}: {advice}", source.secret))
            );
        }
        let name = source.name.clone();
        // What the run has read from one cluster must not lead to a write in that cluster's successor.
        if !scope.clusters.contains_key(&name) {
            let Some(opened) = scope.plugin.clusters.open(&scope.run, source).await? else { return Ok(None) };
            scope.run.controller.attach(&opened.remote)?;
            scope.clusters.insert(name.clone(), opened);
        }
        Ok(Some(name))
    }

    fn step(&self, run: &Run) -> Option<Step> {
        Some(run.step("open", "Secret", &self.key))
    }

    fn note(name: &Self::Reply, notes: &Notes) {
        notes.end(if name.is_some() { Answer::Found } else { Answer::Missing });
    }
}

impl Open {
    fn source(self) -> Result<Source, Error> {
        let is_name = |text: &str| {
            (1..=253).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
        };
        let secret = self.key;
        let data_key = self.data_key.unwrap_or_else(|| USUAL_DATA_KEY.into());
        if !secret.namespace().is_some_and(is_name) || !is_name(secret.name()) || !is_name(&data_key) {
            return Err(Error::bad_request(
                "a cluster is opened by a Secret's namespace, its name, and one of its keys",
            ));
        }
        let name = if data_key == USUAL_DATA_KEY { secret.to_string() } else { format!("{secret}:{data_key}") };
        Ok(Source { secret, data_key, name })
    }
}

#[derive(Serialize)]
pub struct Check {
    pub cluster: String,
}

impl Call for Check {
    const NAME: &'static str = "clusters.check";
    type Reply = ();

    async fn perform(self, scope: &mut Scope) -> Result<(), Error> {
        let opened = find(scope, &self.cluster)?;
        opened.turned.depend(&scope.run);
        let mark = opened.mark();
        opened.availability().check().map_err(|error| opened.failed(&scope.run, noted(scope, error), &mark))
    }
}

/// A call that is for another cluster. A recording has it as that call, with one more argument.
#[derive(Serialize)]
pub struct InCluster<C> {
    pub cluster: String,
    #[serde(flatten)]
    pub call: C,
}

impl<C: Call> Call for InCluster<C> {
    const NAME: &'static str = C::NAME;
    type Reply = C::Reply;

    async fn perform(self, scope: &mut Scope) -> Result<C::Reply, Error> {
        let opened = find(scope, &self.cluster)?;
        let mark = opened.mark();
        let result = match opened.availability().check() {
            Ok(()) => self.call.perform(scope).await,
            Err(error) => Err(error),
        };
        result.map_err(|error| opened.failed(&scope.run, noted(scope, error), &mark))
    }

    fn cluster(&self) -> Option<&str> {
        Some(&self.cluster)
    }

    fn secrecy(reply: &C::Reply) -> Secrecy<C::Reply> {
        C::secrecy(reply)
    }

    fn step(&self, run: &Run) -> Option<Step> {
        self.call.step(run)
    }

    fn note(reply: &C::Reply, notes: &Notes) {
        C::note(reply, notes);
    }
}

fn find(scope: &Scope, name: &str) -> Result<Arc<Opened>, Error> {
    let stale = || Error::bad_request(format_args!("the cluster {name} was opened in an earlier reconcile"));
    scope.clusters.get(name).cloned().ok_or_else(stale)
}

fn noted(scope: &Scope, error: Error) -> Error {
    if error.is_pending() {
        scope.plugin.clusters.note_pending(&scope.run);
    }
    error
}
