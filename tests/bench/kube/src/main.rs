//! The benchmark's controllers, native and on kube-rs. Those of one process share their watches.
//!
//! Usage: kube-peer ADDRESS CONTROLLER...

mod widgets;

use std::fmt::Debug;
use std::hash::Hash;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use anyhow::{Context as _, Result};
use axum::http::StatusCode;
use axum::routing::get;
use futures::{Stream, StreamExt};
use k8s_openapi::serde::de::DeserializeOwned;
use kube::runtime::reflector::{self, ReflectHandle};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource};

static RECONCILES: AtomicU64 = AtomicU64::new(0);
static READY: AtomicBool = AtomicBool::new(false);

#[tokio::main]
async fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let listener = tokio::net::TcpListener::bind(arguments.next().context("no address")?).await?;
    let names: Vec<_> = arguments.collect();
    let client = Client::try_default().await?;

    let (config_maps, feed_config_maps) = shared(&client);
    let (secrets, feed_secrets) =
        names.iter().any(|name| bench_logic::reads_sources(name)).then(|| shared(&client)).unzip();
    let ready: Vec<_> =
        names.into_iter().map(|name| widgets::start(name, &client, &config_maps, secrets.as_ref())).collect();
    // A handle that no one reads would hold the others up.
    drop((config_maps, secrets));
    tokio::spawn(feed_config_maps);
    feed_secrets.map(tokio::spawn);
    tokio::spawn(async move {
        futures::future::join_all(ready).await;
        READY.store(true, Relaxed);
    });

    let routes = axum::Router::new()
        .route(
            "/readyz",
            get(async || if READY.load(Relaxed) { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }),
        )
        .route("/metrics", get(async || format!("controller_runtime_reconcile_total {}\n", RECONCILES.load(Relaxed))));
    Ok(axum::serve(listener, routes).await?)
}

/// One cache for all controllers, and the task that feeds it.
fn shared<K>(client: &Client) -> (ReflectHandle<K>, impl Future<Output = ()> + use<K>)
where
    K: Resource<DynamicType: Default + Eq + Hash + Clone + Send + Sync>
        + Clone
        + DeserializeOwned
        + Debug
        + Send
        + Sync
        + 'static,
{
    let (_, writer) = reflector::store_shared(1024);
    let handle = writer.subscribe().expect("the store is shared");
    (handle, watch(Api::<K>::all(client.clone())).reflect_shared(writer).for_each(async |_| {}))
}

fn watch<K>(api: Api<K>) -> impl Stream<Item = watcher::Result<watcher::Event<K>>> + Send
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    watcher(api, watcher::Config::default()).default_backoff().modify(|object| object.meta_mut().managed_fields = None)
}
