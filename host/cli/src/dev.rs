//! `bulkhead dev`: the host on a throwaway control plane.

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use bulkhead_sandbox::Compiler;
use bulkhead_supervisor::CrdInstaller;

use crate::flags::WebhookFlags;
use crate::run::{HostFlags, StopSignals, run_host};
use crate::{print, reload};
use bulkhead_control_plane::{Admin, ControlPlane, Manifest, Options, Port, read_manifests};
use bulkhead_runtime::cluster::ConnectOptions;
use bulkhead_webhook::Endpoint;

#[derive(clap::Args)]
pub struct Args {
    /// A file or folder of manifests to apply after the plugins' CRDs; may be given several times
    #[arg(long, short = 'f', env = "BULKHEAD_APPLY", value_name = "PATH")]
    apply: Vec<PathBuf>,

    #[command(flatten)]
    host: HostFlags,
}

pub async fn execute(mut args: Args) -> Result<()> {
    args.host.load.prefer(Compiler::Winch);
    let mut stop = StopSignals::new()?;
    // This comes first, so that a build which ends while the control plane starts is waited for too.
    if let Some(folder) = args.host.origins.plugins.as_deref().filter(|folder| folder.is_dir()) {
        let warn =
            |error: &_| tracing::warn!(cause = format!("{error:#}"), "`bulkhead reload` will not reach this host");
        args.host.reloads = reload::Listener::bind(folder).await.inspect_err(warn).ok();
    }
    let port = Port::reserve()?;
    let webhooks = WebhookFlags::on_loopback(port.address())?;
    let endpoint = webhooks.endpoint().unwrap_or_default();
    let (mut plane, to_convert) = tokio::select! {
        prepared = prepare(&args, &endpoint) => prepared?,
        () = stop.next() => return Ok(()),
    };
    args.host.crd_installer = Some(crd_installer(plane.admin()?));
    let cluster = ConnectOptions { kubeconfig: Some(plane.host_kubeconfig()), ..ConnectOptions::default() };
    let kubeconfig = plane.admin_kubeconfig();
    let admin = plane.admin()?;
    let ready = async || {
        admin.apply_manifests(&to_convert).await?;
        print(&format!("export KUBECONFIG='{}'\n", kubeconfig.display().to_string().replace('\'', r"'\''")))
    };
    tokio::select! {
        result = run_host(args.host, &cluster, None, webhooks, &mut stop, ready) => result,
        Err(error) = plane.supervise() => Err(error),
    }
}

fn crd_installer(admin: Admin) -> CrdInstaller {
    Box::new(move |crd| {
        let admin = admin.clone();
        Box::pin(async move { admin.upgrade_crd(&crd).await })
    })
}

/// Also returns the manifests that have to wait for a converter.
async fn prepare(args: &Args, endpoint: &Endpoint) -> Result<(ControlPlane, Vec<Manifest>)> {
    let manifests = read_manifests(&args.apply)?;
    tracing::info!("starting a control plane and loading the plugins");
    let (mut plane, plugins) = tokio::try_join!(
        ControlPlane::start(Options::default()),
        args.host.load.load_all(args.host.origins.plugins.as_deref())
    )?;
    let admin = plane.admin()?;
    if args.host.origins.plugin_namespace.is_some() {
        admin.apply(&bulkhead_supervisor::objects::definition()).await?;
    }
    let mut crds = Vec::new();
    // The host reports the plugins that are refused.
    for plugin in plugins.into_iter().flatten() {
        for crd in plugin.crds(endpoint)? {
            admin.apply(&crd).await.with_context(|| format!("cannot install a CRD of plugin {}", plugin.name))?;
            crds.push(crd);
        }
    }
    let (to_convert, manifests): (Vec<_>, Vec<_>) = manifests.into_iter().partition(|it| it.needs_converter(&crds));
    admin.apply_manifests(&manifests).await?;
    // Last, since it looks for new kinds only twice a minute.
    plane.start_garbage_collector().await?;
    Ok((plane, to_convert))
}
