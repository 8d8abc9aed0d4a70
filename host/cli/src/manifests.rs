//! `bulkhead manifests`: all that a plugin needs in order to run as a `Plugin` object.

use std::path::PathBuf;

use anyhow::Result;

use crate::flags::{EndpointFlags, LoadFlags};
use crate::print_objects;
use bulkhead_runtime::cluster::Key;
use bulkhead_supervisor::objects::{Installation, manifests};
use bulkhead_supervisor::{Source, namespace_name, namespaced_name};

#[derive(clap::Args)]
pub struct Args {
    /// The plugin; the Plugin gets the digest that this resolves to now
    #[arg(value_name = "oci://REGISTRY/REPOSITORY:TAG")]
    source: Source,

    /// The host's --plugin-namespace
    #[arg(long, short, env = "BULKHEAD_PLUGIN_NAMESPACE", value_parser = namespace_name)]
    namespace: String,

    /// The name of the Plugin and of its account [default: the last part of the repository]
    #[arg(long)]
    name: Option<String>,

    /// A settings file, whose keys go into the Plugin's spec
    #[arg(long, env = "BULKHEAD_SETTINGS", value_name = "FILE")]
    settings: Option<PathBuf>,

    /// The account that the host runs as
    #[arg(long, env = "BULKHEAD_SERVICE_ACCOUNT", value_name = "NAMESPACE/NAME")]
    #[arg(default_value = "bulkhead/bulkhead", value_parser = namespaced_name)]
    service_account: Key,

    #[command(flatten)]
    webhooks: EndpointFlags,

    #[command(flatten)]
    load: LoadFlags,
}

pub async fn execute(args: Args) -> Result<()> {
    let installation = Installation {
        source: &args.source,
        namespace: &args.namespace,
        name: &args.name.unwrap_or_else(|| args.source.stem()),
        settings_file: args.settings.as_deref(),
        host: &args.service_account,
        webhooks: &args.webhooks.endpoint().unwrap_or_default(),
    };
    print_objects(manifests(&args.load.loader()?, &installation).await?)
}
