//! What a plugin holds while it has nothing to do.

use super::stage::*;
use crate::support::*;

#[tokio::test]
async fn an_idle_plugin_holds_no_instance_and_no_code_and_then_works_again() {
    let stage = Stage::start(json!({})).await;
    for _ in 0..2 {
        stage.expect_working("rogue").await;
        eventually("its memory is given back", async || {
            let maps = procfs::process::Process::new(stage.host.id().try_into()?)?.smaps()?;
            let is_code = |path: &_| matches!(path, procfs::process::MMapPath::Path(it) if it.extension() == Some("cwasm".as_ref()));
            let resident: Vec<_> = maps.iter().filter(|map| is_code(&map.pathname)).map(|map| map.extension.map["Rss"]).collect();
            ensure!(!resident.is_empty() && resident.iter().all(|bytes| *bytes == 0), "its code holds {resident:?}");
            ensure!(stage.metric("bulkhead_plugin_memory_bytes", "rogue").await? == 0.0, "it has an instance");
            Ok(())
        })
        .await;
    }
}
