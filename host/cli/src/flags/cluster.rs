//! The flags that choose a cluster.

use std::path::PathBuf;
use std::time::Duration;

use bulkhead_runtime::cluster::ConnectOptions;

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterFlags {
    /// The kubeconfig file [default: $KUBECONFIG, then ~/.kube/config, then the pod's service account]
    #[arg(long, env = "BULKHEAD_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context [default: its current one]
    #[arg(long, env = "BULKHEAD_CONTEXT", value_name = "NAME")]
    context: Option<String>,

    /// How long a request may take, its body included
    #[arg(long, env = "BULKHEAD_REQUEST_TIMEOUT", value_name = "SECONDS")]
    #[arg(default_value_t = ConnectOptions::default().request_timeout.as_secs(), value_parser = clap::value_parser!(u64).range(1..=3600))]
    request_timeout: u64,

    /// How long a watch lasts before it is renewed, which bounds how long a dead connection goes unnoticed
    #[arg(long, env = "BULKHEAD_WATCH_TIMEOUT", value_name = "SECONDS")]
    #[arg(default_value_t = ConnectOptions::default().watch_timeout.as_secs(), value_parser = clap::value_parser!(u64).range(1..=3600))]
    watch_timeout: u64,
}

impl From<ClusterFlags> for ConnectOptions {
    fn from(flags: ClusterFlags) -> Self {
        Self {
            kubeconfig: flags.kubeconfig,
            context: flags.context,
            request_timeout: Duration::from_secs(flags.request_timeout),
            watch_timeout: Duration::from_secs(flags.watch_timeout),
        }
    }
}
