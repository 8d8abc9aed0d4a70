//! `bulkhead check`: whether the host would load a folder's plugins, with no cluster.

use anyhow::{Result, ensure};

use crate::flags::FolderFlags;
use crate::print;
use bulkhead_telemetry::logging::one_line;

pub async fn execute(args: FolderFlags) -> Result<()> {
    let plugins = args.load.load_all(Some(&args.plugins)).await?;
    // In a pipeline that is a wrong path, and passing would hide it.
    ensure!(!plugins.is_empty(), "{} holds no .wasm file and no settings file", args.plugins.display());
    for plugin in &plugins {
        let line = match plugin {
            Ok(plugin) => {
                let source = plugin.artifact.as_ref().map(|it| format!(" oci://{}", it.reference)).unwrap_or_default();
                format!("ok       {} {} {}{source}", plugin.name, plugin.manifest.version, plugin.program.digest)
            }
            Err(refusal) => format!("refused  {refusal}"),
        };
        print(&format!("{}\n", one_line(&line)))?;
    }
    let refused = plugins.iter().filter(|plugin| plugin.is_err()).count();
    ensure!(refused == 0, "{refused} of {} plugins would be refused", plugins.len());
    Ok(())
}
