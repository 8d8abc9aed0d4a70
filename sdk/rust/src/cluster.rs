//! Clusters other than the host's own.

use std::collections::BTreeSet;
use std::ops::Deref;

use crate::types::Metadata;
use crate::wit::clusters;
use crate::{ApiError, Context, Key, Resource, Rule, Selector, Verb};

/// On a child in another cluster, it holds the `namespace/name` of the owner at home.
pub(crate) const OWNER_ANNOTATION: &str = "bulkhead.dev/owner";
pub(crate) const OWNER_UID_LABEL: &str = "bulkhead.dev/owner-uid";

/// Another cluster, for the length of one run. It is a [`Context`] whose caches, requests and events are that
/// cluster's, so a function that takes a `&Context` works with either.
///
/// No call waits for a connection. Pass errors on with `?`: a run that came before the host had connected counts as no
/// failure, and one that found the cluster down runs again as soon as it is back.
///
/// ```no_run
/// # use bulkhead_sdk::prelude::*;
/// fn controller() -> Controller {
///     Controller::of("mirror", mirror).owns_remote::<ConfigMap>().with_finalizer("example.com/mirror", clean_up)
/// }
///
/// fn mirror(cx: &Context, map: ConfigMap) -> Result<Action> {
///     if let Some(east) = cx.open_cluster(&Key::new("fleet", "east"))? {
///         let metadata = map.child_meta(&map.metadata.name);
///         east.api().ensure(&ConfigMap { metadata, data: map.data, ..Default::default() })?;
///     }
///     Ok(Action::Done)
/// }
///
/// fn clean_up(cx: &Context, map: &mut ConfigMap) -> Result<Action> {
///     // With its Secret gone, the cluster has been removed, and there is nothing to wait for.
///     if let Some(east) = cx.open_cluster(&Key::new("fleet", "east"))? {
///         east.delete_children::<ConfigMap>(map)?;
///     }
///     Ok(Action::Done)
/// }
/// ```
pub struct Cluster(Context);

impl Deref for Cluster {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.0
    }
}

impl Context {
    /// Opens the cluster whose kubeconfig is under `value` in this Secret, as Cluster API has it. The plugin never sees
    /// the kubeconfig, and needs no rule for the Secret.
    ///
    /// None means that there is no such Secret, never that the cluster is out of reach. The key runs again when the
    /// Secret comes, goes or names another cluster.
    pub fn open_cluster(&self, secret: &Key) -> Result<Option<Cluster>, ApiError> {
        Ok(clusters::open(&secret.to_wit(), None)?.map(|cluster| Cluster(self.in_cluster(cluster))))
    }

    /// Like [`open_cluster`](Self::open_cluster), for a kubeconfig under another key of the Secret's data.
    pub fn open_cluster_at(&self, secret: &Key, data_key: &str) -> Result<Option<Cluster>, ApiError> {
        Ok(clusters::open(&secret.to_wit(), Some(data_key))?.map(|cluster| Cluster(self.in_cluster(cluster))))
    }
}

impl Cluster {
    /// The `namespace/name` of its Secret.
    pub fn name(&self) -> String {
        self.cluster.name()
    }

    /// Fails as any call would now, and sends no request. The key runs again when the cluster goes down or comes back.
    pub fn check(&self) -> Result<(), ApiError> {
        Ok(clusters::check(&self.cluster)?)
    }

    /// Deletes the objects of `Child` that an owner at home has here. It needs the `list` and `delete` verbs.
    pub fn delete_children<Child: Resource>(&self, owner: &impl Resource) -> Result<(), ApiError> {
        let children = Selector::new().is(OWNER_UID_LABEL, &owner.meta().uid);
        let api = self.api::<Metadata<Child>>().metadata_only().labels(children);
        let resource = Child::resource_type();
        let rules = self.rules().iter().filter(|rule| rule.allows_some(Verb::List, &resource));
        // A plugin whose rules hold only in some namespaces can have children nowhere else.
        let namespaces: Option<Vec<_>> = rules.map(Rule::only_namespaces).collect();
        let namespaces: BTreeSet<_> = namespaces.into_iter().flatten().flatten().collect();
        let mut lists: Vec<_> = namespaces.into_iter().map(|namespace| api.clone().namespace(namespace)).collect();
        if lists.is_empty() {
            lists.push(api.clone());
        }
        for list in lists {
            list.list()?.iter().try_for_each(|child| api.delete(&child.metadata).map(drop))?;
        }
        Ok(())
    }
}
