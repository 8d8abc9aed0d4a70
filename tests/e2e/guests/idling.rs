//! What a plugin holds while it has nothing to do.

use super::stage::*;
use crate::support::*;

#[tokio::test]
async fn an_idle_plugin_holds_no_instance_and_then_works_again() {
    let stage = Stage::start(json!({})).await;
    for _ in 0..2 {
        stage.expect_working("rogue").await;
        eventually("its memory is given back", async || {
            ensure!(stage.metric("bulkhead_plugin_memory_bytes", "rogue").await? == 0.0, "it has an instance");
            Ok(())
        })
        .await;
    }
}
