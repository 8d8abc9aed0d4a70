//! Joins the `Plugin` objects to the supervisor: their specs go in, and reports come out.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context as _, Result};
use futures::future::OptionFuture;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::sleep;

use super::policy::Policy;
use super::report::Local;
use super::watch::{Entry, MOST_OBJECTS, Watch};
use super::writer::{Reports, Writer};
use crate::Supervisor;
use crate::preflight::ask;
use bulkhead_budget::Account;
use bulkhead_leader::{Candidate, Elector, WriteGate};
use bulkhead_runtime::cluster::{Backoff, Client, Request, Resource, Target, Verb};

/// For the writer's Lease and the watch's account. No plugin can have this name.
const NAME: &str = "plugins/status";
const REPORT_INTERVAL: Duration = Duration::from_millis(500);

/// Runs the plugins of this namespace's objects too, until the supervisor stops.
pub fn follow(supervisor: &Arc<Supervisor>, namespace: String) {
    supervisor.awaits_objects.store(true, Relaxed);
    supervisor.lacks_objects.store(true, Relaxed);
    supervisor.tasks.spawn(Follower { supervisor: supervisor.clone(), entries: Mutex::default() }.run(namespace));
}

struct Follower {
    supervisor: Arc<Supervisor>,
    entries: Mutex<Vec<Arc<Entry>>>,
}

impl Follower {
    async fn run(self, namespace: String) {
        let Supervisor { services, stopping, .. } = &*self.supervisor;
        let gate = Arc::<WriteGate>::default();
        let elector = services.elector.as_ref();
        let mut candidate = elector.map(|elector| elector.compete(NAME, gate.clone()));
        let reporting = OptionFuture::from(elector.map(|elector| self.keep_reporting(elector)));
        let writing =
            OptionFuture::from((!services.dry_run).then(|| self.write_when_leading(candidate.as_mut(), &gate)));
        stopping.run_until_cancelled(async { tokio::join!(self.watch(namespace), reporting, writing) }).await;
        OptionFuture::from(candidate.map(Candidate::withdraw)).await;
    }

    async fn watch(&self, namespace: String) {
        let supervisor = &self.supervisor;
        let cluster = &supervisor.services.cluster;
        let watch = Watch {
            caches: &cluster.caches,
            account: Account::new(supervisor.loader.sandbox.budget(), NAME),
            policy: Policy { namespace, host_user: host_user(&cluster.client).await },
            has_writer: !supervisor.services.dry_run,
        };
        let found = |entries: Option<Vec<Arc<Entry>>>| {
            if let Some(entries) = entries {
                supervisor.declare_objects(entries.iter().filter(|it| !it.is_surplus).map(|it| it.spec.clone()));
                *self.entries.lock() = entries;
                supervisor.lacks_objects.store(false, Relaxed);
            }
            supervisor.awaits_objects.store(false, Relaxed);
        };
        watch.run(found).await;
    }

    fn objects(&self) -> Vec<(Arc<Entry>, Local)> {
        let local = |entry: &Entry| match entry.is_surplus {
            true => Local::refused(&entry.spec, &format!("a host runs only the oldest {MOST_OBJECTS} Plugin objects")),
            false => self.supervisor.local(&entry.spec),
        };
        self.entries.lock().iter().map(|entry| (entry.clone(), local(entry))).collect()
    }

    async fn keep_reporting(&self, elector: &Elector) {
        loop {
            let objects = self.objects().into_iter().filter(|(entry, _)| !entry.is_surplus);
            let reports: Reports = objects.map(|(entry, local)| (entry.spec.name.clone(), local.report)).collect();
            elector.publish_report(json!(reports).to_string());
            sleep(REPORT_INTERVAL).await;
        }
    }

    async fn write_when_leading(&self, candidate: Option<&mut Candidate>, gate: &Arc<WriteGate>) {
        let Some(candidate) = candidate else { return self.keep_writing(gate).await };
        while let Some(leadership) = candidate.acquire().await {
            leadership.ending.run_until_cancelled(self.keep_writing(gate)).await;
        }
    }

    async fn keep_writing(&self, gate: &Arc<WriteGate>) {
        let Supervisor { loader, services, .. } = &*self.supervisor;
        let elector = services.elector.as_ref();
        let pod = std::env::var("HOSTNAME").unwrap_or_else(|_| "bulkhead".into());
        let identity = elector.map_or(pod.as_str(), Elector::identity);
        let mut writer = Writer::new(services.cluster.client.clone(), &loader.sources, gate.clone());
        loop {
            let others = elector.map(Elector::reports).into_iter().flatten().filter(|(replica, _)| replica != identity);
            let others = others.map(|(replica, text)| (replica, serde_json::from_str(&text).unwrap_or_default()));
            writer.pass(&self.objects(), identity, &others.collect::<BTreeMap<_, _>>()).await;
            sleep(REPORT_INTERVAL).await;
        }
    }
}

/// No `Plugin` runs before this is known, since it might name the host's own account.
async fn host_user(client: &Client) -> String {
    let mut backoff = Backoff::default();
    loop {
        match who_am_i(client).await {
            Ok(user) => return user,
            Err(error) => tracing::error!(error = format!("{error:#}"), "cannot run the Plugin objects"),
        }
        sleep(backoff.next(None)).await;
    }
}

async fn who_am_i(client: &Client) -> Result<String> {
    let reviews = Resource::new("authentication.k8s.io/v1", "SelfSubjectReview", "selfsubjectreviews", false);
    let request = Request::new(Verb::Create, &Target::collection(&reviews, None)?)?.json("{}");
    let review = ask(client, request).await.context("a SelfSubjectReview failed, which takes Kubernetes 1.28")?;
    review["status"]["userInfo"]["username"].as_str().map(Into::into).context("the API server names no user")
}
