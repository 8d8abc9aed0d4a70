//! What a call has to work with during a review.

use std::sync::Arc;

use crate::metrics::PluginMetrics;
use crate::{Authorizer, Limits};
use bulkhead_runtime::cluster::Error;
use bulkhead_runtime::controller::Run;

pub struct ReviewScope {
    pub limits: Limits,
    pub authorizer: Arc<Authorizer>,
    pub metrics: Arc<PluginMetrics>,
    /// Reads the webhook's watches, if it has any.
    pub reader: Option<Run>,
}

impl ReviewScope {
    pub(crate) fn reader(&self) -> Result<&Run, Error> {
        self.reader.as_ref().ok_or_else(|| Error::bad_request("the webhook declares no watch"))
    }
}
