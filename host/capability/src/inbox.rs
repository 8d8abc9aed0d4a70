//! The `inbox` import. Its events are those of watches, which have been checked against the grant.

use serde::Serialize;

use crate::{Call, Scope};
use bulkhead_runtime::cluster::Error;
use bulkhead_runtime::controller::Event;

#[derive(Serialize)]
pub struct Take;

impl Call for Take {
    const NAME: &'static str = "inbox.take";
    type Reply = Vec<Event>;

    async fn perform(self, scope: &mut Scope) -> Result<Self::Reply, Error> {
        scope.run.take_events().await
    }
}
