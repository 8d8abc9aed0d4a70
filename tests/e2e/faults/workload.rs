//! Random edits to Puppets and their children, and the check that the host has kept up with them all.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::{MissedTickBehavior, interval};

use super::stage::{OF_MAPS, OF_PUPPETS, PUPPETS, Stage, child, controller, map};
use crate::support::*;

pub struct Workload {
    admin: Admin,
    namespace: String,
    objects: usize,
    random: fastrand::Rng,
    /// The changes that the API server has accepted.
    pub changes: usize,
    /// Those of them that deleted a Puppet.
    pub deletes: usize,
}

impl Workload {
    /// Keeps a child for each Puppet. No garbage collector runs, so a missed delete leaves a child behind.
    pub fn controller() -> Value {
        let when_gone = json!([{"read": map("$name")}, "deleteFound"]);
        controller(json!({"quiet": true, "concurrency": 8, "steps": [{"ensure": child()}], "whenGone": when_gone}))
    }

    /// Creates the Puppets.
    pub async fn new(stage: &Stage, objects: usize, seed: u64) -> Result<Self> {
        let admin = Admin::clone(&stage.cluster);
        let namespace = stage.cluster.namespace().to_owned();
        stage.apply_all((0..objects).map(|number| puppet(&namespace, &name(number), "first"))).await?;
        Ok(Self { admin, namespace, objects, random: fastrand::Rng::with_seed(seed), changes: 0, deletes: 0 })
    }

    /// Makes changes, at most at this rate, for as long as `work` takes.
    pub async fn churn_during<T>(&mut self, per_second: u32, work: impl Future<Output = T>) -> T {
        let mut ticks = interval(Duration::from_secs(1) / per_second);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let churn = async {
            loop {
                ticks.tick().await;
                // The server may be down, or the object gone.
                let accepted = self.change().await.is_ok();
                self.changes += usize::from(accepted);
            }
        };
        tokio::select! {
            result = work => result,
            never = churn => never,
        }
    }

    async fn change(&mut self) -> Result<()> {
        let name = name(self.random.usize(..self.objects));
        let puppet = puppet(&self.namespace, &name, &self.random.u64(..).to_string());
        let mut child = named("v1", "ConfigMap", &self.namespace, &name);
        child["data"] = json!({"value": "tampered"});
        match self.random.u8(..20) {
            0 => self.admin.delete(&puppet).await.inspect(|()| self.deletes += 1),
            1 | 2 => {
                self.admin.delete(&puppet).await.inspect(|()| self.deletes += 1)?;
                self.admin.apply(&puppet).await.map(drop)
            }
            3 | 4 => self.admin.delete(&child).await,
            5 | 6 => self.admin.patch(&child).await.map(drop),
            _ => self.admin.apply(&puppet).await.map(drop),
        }
    }

    /// Waits until each Puppet has a child with its UID and value, no other child is left, and the host's caches hold
    /// just as many. Returns how many Puppets there are.
    pub async fn expect_convergence(&self, stage: &Stage, patience: Duration) -> usize {
        within(patience, "every object has converged", async || {
            stage.check_metric("workqueue_depth", &[], 0).await?;
            let wanted = self.digest(PUPPETS, "Puppet", "/metadata/uid", "/spec/value").await?;
            let found = self.digest("v1", "ConfigMap", "/metadata/ownerReferences/0/uid", "/data/value").await?;
            if let Some(name) = wanted.keys().chain(found.keys()).find(|name| wanted.get(*name) != found.get(*name)) {
                bail!("the Puppet {name} is {:?}, and its child {:?}", wanted.get(name), found.get(name));
            }
            stage.check_metric("bulkhead_cache_objects", OF_PUPPETS, wanted.len()).await?;
            stage.check_metric("bulkhead_cache_objects", OF_MAPS, wanted.len()).await?;
            Ok(wanted.len())
        })
        .await
    }

    async fn digest(&self, version: &str, kind: &str, uid: &str, value: &str) -> Result<BTreeMap<String, Value>> {
        let objects = self.admin.list(&named(version, kind, &self.namespace, "")).await?;
        let entry = |it: &Value| (it["metadata"]["name"].to_string(), json!([it.pointer(uid), it.pointer(value)]));
        Ok(objects.iter().map(entry).collect())
    }
}

fn name(number: usize) -> String {
    format!("puppet-{number}")
}

/// A `doorman`, if there is one, changes its label.
fn puppet(namespace: &str, name: &str, value: &str) -> Value {
    let mut puppet = named(PUPPETS, "Puppet", namespace, name);
    puppet["metadata"]["annotations"] = json!({"do": "change"});
    puppet["metadata"]["labels"] = json!({"changed": "no"});
    puppet["spec"] = json!({"value": value});
    puppet
}
