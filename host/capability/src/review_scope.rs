//! What a call has to work with during a review. Nothing in it can reach the API server.

use std::sync::Arc;

use crate::Limits;
use crate::metrics::PluginMetrics;
use bulkhead_runtime::cluster::Error;
use bulkhead_runtime::controller::Run;

pub struct ReviewScope {
    pub limits: Limits,
    pub metrics: Arc<PluginMetrics>,
    /// Reads the webhook's watches, if it has any.
    pub reader: Option<Run>,
}

impl ReviewScope {
    pub(crate) fn reader(&self) -> Result<&Run, Error> {
        self.reader.as_ref().ok_or_else(|| Error::bad_request("the webhook declares no watch"))
    }
}
