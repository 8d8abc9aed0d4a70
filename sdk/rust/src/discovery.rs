//! What a cluster serves.

use crate::wit::discovery;
pub use crate::wit::discovery::{ApiGroup, ServerVersion};
use crate::{ApiError, Context, Kind};

/// Asks a cluster what it serves, which needs no rule. An answer may be five seconds old, and is not a trigger: to run
/// again when a CRD comes or goes, read an [optional](crate::Watch::optional) watch of its kind.
///
/// ```no_run
/// # use bulkhead_sdk::prelude::*;
/// # fn example(cx: &Context) -> Result<()> {
/// let has_routes = cx.discovery().serves(&Kind::new("route.openshift.io/v1", "Route"))?;
/// let has_sidecars = cx.discovery().version()?.minor >= 29;
/// # Ok(())
/// # }
/// ```
pub struct Discovery<'a>(&'a Context);

/// A kind, as a cluster serves it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ServedKind {
    /// With its API version.
    pub kind: Kind,
    /// Its name in rules, such as `deployments`.
    pub plural: String,
    /// Whether its objects have a namespace.
    pub namespaced: bool,
    /// What the server can do with it, such as `list` and `watch`. That says nothing of who may.
    pub verbs: Vec<String>,
    /// Such as `status` and `scale`.
    pub subresources: Vec<String>,
}

impl Context {
    /// What the cluster serves, and its version.
    pub fn discovery(&self) -> Discovery<'_> {
        Discovery(self)
    }
}

impl Discovery<'_> {
    /// The API server's version.
    pub fn version(&self) -> Result<ServerVersion, ApiError> {
        Ok(discovery::version(&self.0.cluster)?)
    }

    /// The API groups, each with its preferred version first.
    pub fn groups(&self) -> Result<Vec<ApiGroup>, ApiError> {
        Ok(discovery::groups(&self.0.cluster)?)
    }

    /// The kinds of one API version, such as `apps/v1`; none if it is not served. It fails if that version's
    /// aggregated server is down.
    pub fn kinds(&self, api_version: &str) -> Result<Vec<ServedKind>, ApiError> {
        let convert = |discovery::ServedKind { kind, plural, namespaced, verbs, subresources }| ServedKind {
            kind: Kind::new(kind.api_version, kind.kind),
            plural,
            namespaced,
            verbs,
            subresources,
        };
        Ok(discovery::kinds(&self.0.cluster, api_version)?.into_iter().map(convert).collect())
    }

    /// Whether the kind is served, at this very version.
    pub fn serves(&self, kind: &Kind) -> Result<bool, ApiError> {
        Ok(self.kinds(&kind.api_version)?.iter().any(|served| served.kind == *kind))
    }
}
