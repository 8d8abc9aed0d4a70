//! What the steps of a scenario act on during one run: the clusters, the host, and the values learnt so far.

use std::collections::BTreeSet;
use std::mem;
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use serde_json::Value;
use tokio::time::{Instant, sleep, sleep_until};

use super::activity::{Activity, Calm, Run};
use super::clusters::Clusters;
use super::host::Host;
use super::ignore::Ignored;
use super::journal::{Collection, Journal, Server, listed};
use super::pattern;
use super::plugins::{Plugin, Plugins};
use super::server::Servers;
use super::snapshot::Snapshot;
use super::variables::Variables;
use bulkhead_control_plane::Admin;

const POLL_INTERVAL: Duration = Duration::from_millis(50);
const LONGEST_POLL_INTERVAL: Duration = Duration::from_millis(500);
/// A scenario may keep its plugin busy on purpose, so a pause between steps ends after this time.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// What a run is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// To check all that the scenario says.
    Checking,
    /// To compare its end state under `--faults`. The plugin gets time between the steps, so that each run has the same
    /// writes, and what a fault must upset is not checked: counts of writes and errors.
    Comparing,
}

pub struct Stage<'a> {
    pub host: Host,
    pub clusters: &'a mut Clusters,
    /// The cluster of the current step.
    pub server: Server,
    /// For that cluster.
    pub admin: Admin,
    pub journal: &'a Journal,
    pub plugins: &'a Plugins,
    /// Those in the host's folder. The first is the one under test.
    pub deployed: Vec<Plugin>,
    pub servers: &'a Servers,
    pub variables: Variables,
    /// How long the current step waits for what it expects.
    pub patience: Duration,
    pub purpose: Purpose,
    /// What snapshots leave out.
    pub ignored: &'a [Ignored],
    /// What the check for rest has seen change by design.
    pub periodic: Vec<Ignored>,
    /// Whether the plugin has had time to get over the fault.
    pub has_recovered: bool,
}

/// Values and objects.
impl Stage<'_> {
    /// Has the steps that follow act on this cluster.
    pub fn turn_to(&mut self, server: &Server) -> Result<()> {
        self.admin = self.clusters.get(server)?.admin.clone();
        self.server = server.clone();
        Ok(())
    }

    /// The objects with each `${…}` filled in.
    pub fn expand(&self, objects: &[Value]) -> Result<Vec<Value>> {
        objects.iter().map(|object| self.variables.expand(object)).collect()
    }

    /// Keeps an object for later steps, if its step has an `as`.
    pub fn remember(&mut self, name: Option<&str>, object: Value) {
        if let Some(name) = name {
            self.variables.set(name, object);
        }
    }

    /// The objects that may fit a pattern.
    pub async fn candidates(&self, pattern: &Value) -> Result<Vec<Value>> {
        if pattern["metadata"]["name"].is_string() {
            Ok(self.admin.get(pattern).await?.into_iter().collect())
        } else {
            self.admin.list(pattern).await
        }
    }

    /// An object that fits the pattern now. The error shows the nearest one.
    pub async fn find(&self, pattern: &Value) -> Result<Value> {
        pattern::expect(pattern, &self.candidates(pattern).await?).cloned()
    }

    /// The objects of each kind that has been written. It can be compared with one of the `earlier` collections.
    pub async fn snapshot(&self, earlier: Option<&BTreeSet<Collection>>) -> Result<Snapshot> {
        let writes = self.journal.writes_since(0);
        let written = writes.iter().filter(|write| write.is_accepted).filter_map(|write| write.collection.as_ref());
        let mut snapshot = Snapshot::default();
        for collection in written.chain(earlier.into_iter().flatten()).collect::<BTreeSet<_>>() {
            snapshot.read(&self.clusters.get(&collection.server)?.admin, collection).await?;
        }
        earlier.iter().for_each(|collections| snapshot.narrow_to(collections, &writes));
        snapshot.ignore(self.ignored);
        Ok(snapshot)
    }
}

/// The host.
impl Stage<'_> {
    /// Adds a plugin, or replaces the one of its name, as a rollout would: the CRDs first, and then a new host.
    pub async fn deploy(&mut self, plugin: Plugin) -> Result<()> {
        let mut has_new_kinds = false;
        for crd in &plugin.crds {
            has_new_kinds |= self.admin.get(crd).await?.is_none();
            self.admin.apply(crd).await.context("the plugin's CRDs")?;
        }
        let was_running = self.host.is_running();
        if was_running {
            self.host.stop().await?;
        }
        self.host.put(&plugin)?;
        match self.deployed.iter_mut().find(|old| old.name == plugin.name) {
            Some(old) => *old = plugin,
            None => self.deployed.push(plugin),
        }
        if was_running {
            self.host.start().await?;
        }
        // Only now, since the garbage collector's lists may need the new build's converter.
        if has_new_kinds {
            self.clusters.get_mut(&Server::Home)?.notice_new_crds().await?;
        }
        Ok(())
    }

    /// Carries out a fault's kill, and fails if the host has ended unasked.
    async fn tend_host(&mut self) -> Result<()> {
        if self.journal.take_kill() && self.host.is_running() {
            self.host.kill().await?;
            self.host.start().await?;
        }
        self.host.check()
    }
}

/// Waiting. All of it looks after the host.
impl Stage<'_> {
    pub fn is_checking(&self) -> bool {
        self.purpose == Purpose::Checking
    }

    /// Repeats a check until it passes, and fails with its last error.
    pub async fn wait<T>(&mut self, mut check: impl AsyncFnMut(&Self) -> Result<T>) -> Result<T> {
        let mut began = Instant::now();
        loop {
            let result = check(self).await;
            // The plugin may yet replace what the check has seen.
            if self.journal.struck().is_some() && !mem::replace(&mut self.has_recovered, true) {
                self.pause().await?;
                began = Instant::now();
                continue;
            }
            self.tend_host().await?;
            if result.is_ok() || began.elapsed() >= self.patience {
                return result.with_context(|| format!("after {:?}", self.patience));
            }
            sleep((began.elapsed() / 10).clamp(POLL_INTERVAL, LONGEST_POLL_INTERVAL)).await;
        }
    }

    /// Like `wait`, for what a fault may take with it: a line of the log, an event or a metric. After a fault, it is
    /// enough that the plugin settles.
    pub async fn wait_unless_lost(&mut self, check: impl AsyncFn(&Self) -> Result<()>) -> Result<()> {
        let mut activity = Activity::new(Calm::THOROUGH);
        let seen_or_lost = async |stage: &Self| {
            let seen = check(stage).await;
            let may_be_lost = seen.is_err() && stage.journal.struck().is_some();
            if may_be_lost && (!stage.host.is_running() || activity.has_settled(&stage.host.status().await?)) {
                return Ok(());
            }
            seen
        };
        self.wait(seen_or_lost).await
    }

    pub async fn sleep(&mut self, duration: Duration) -> Result<()> {
        let end = Instant::now() + duration;
        while Instant::now() < end {
            sleep_until(end.min(Instant::now() + POLL_INTERVAL)).await;
            self.tend_host().await?;
        }
        Ok(())
    }

    /// Waits until the plugins have settled, and returns the reconciles that it has seen.
    pub async fn settle(&mut self, calm: Calm) -> Result<Vec<Run>> {
        let mut activity = Activity::new(calm);
        let patience = self.patience + (calm.lasting + calm.timers_within).unsigned_abs();
        let position = self.journal.position();
        if self.watch_activity(&mut activity, patience).await? {
            return Ok(activity.runs);
        }
        let writes = self.journal.writes_since(position);
        let last = listed(&writes[writes.len().saturating_sub(4)..]);
        let last = if writes.is_empty() { last } else { format!("; the last of {} writes:{last}", writes.len()) };
        bail!("the plugin does not come to rest: after {patience:?}, {}{last}", activity.disturbance())
    }

    /// Gives the plugins a little time to settle, and goes on if they do not.
    pub async fn pause(&mut self) -> Result<()> {
        self.watch_activity(&mut Activity::new(Calm::BRIEF), LONGEST_PAUSE).await.map(drop)
    }

    async fn watch_activity(&mut self, activity: &mut Activity, patience: Duration) -> Result<bool> {
        let began = Instant::now();
        loop {
            self.tend_host().await?;
            if !self.host.is_running() || activity.has_settled(&self.host.status().await?) {
                return Ok(true);
            } else if began.elapsed() > patience + 2 * POLL_INTERVAL {
                return Ok(false);
            }
            sleep(POLL_INTERVAL).await;
        }
    }
}
