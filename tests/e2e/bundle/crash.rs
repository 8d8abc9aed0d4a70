//! Owners come, move and go while the sweep runs and the host is killed between its writes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use fastrand::Rng;

use super::hub::*;
use crate::support::*;

const SEED: u64 = 20_261_225;
const KILLS: usize = 10;
const PAGE_SIZE: u32 = 7;
const SITES: usize = 4;
const MAX_OWNERS: usize = 16;

/// What the test has asked for. Names are never reused and a Cluster never returns to a site, so a work that has gone
/// out of use stays so.
#[derive(Default)]
struct Fleet {
    /// How many times each Cluster has moved, and whether it is placed now.
    clusters: BTreeMap<String, (usize, bool)>,
    /// The Cluster of each NodePool.
    pools: BTreeMap<String, String>,
    names_used: usize,
}

fn site(index: usize) -> String {
    format!("site-{index}")
}

impl Fleet {
    fn placement(&self, owner: &str) -> Option<String> {
        let (moves, placed) = self.clusters.get(self.pools.get(owner).map_or(owner, String::as_str))?;
        placed.then(|| site(*moves))
    }

    fn owners(&self) -> impl Iterator<Item = &String> {
        self.clusters.keys().chain(self.pools.keys())
    }

    async fn change(&mut self, hub: &Hub, rng: &mut Rng) -> Result<()> {
        self.names_used += 1;
        let new = format!("owner-{}", self.names_used);
        let has_room = self.owners().count() < MAX_OWNERS;
        let some_cluster = rng.choice(self.clusters.keys().cloned());
        let (name, placed) = match (rng.u8(..10), some_cluster) {
            (_, None) => (new, true),
            (0..3, _) if has_room => (new, rng.u8(..5) > 0),
            (3..5, Some(cluster)) if has_room => {
                hub.apply(&node_pool(&new, &cluster)).await?;
                self.pools.insert(new, cluster);
                return Ok(());
            }
            (5..8, Some(cluster)) if self.clusters[&cluster].0 + 1 < SITES => (cluster, rng.u8(..5) > 0),
            _ => return self.delete(hub, rng).await,
        };
        let moves = self.clusters.get(&name).map_or(0, |(moves, _)| moves + 1);
        self.clusters.insert(name.clone(), (moves, placed));
        hub.apply(&cluster(&name, self.placement(&name).as_deref())).await.map(drop)
    }

    async fn delete(&mut self, hub: &Hub, rng: &mut Rng) -> Result<()> {
        let name = rng.choice(self.owners().cloned().collect::<Vec<_>>()).context("there is no owner")?;
        self.clusters.remove(&name);
        let owner = self.pools.remove(&name).map_or_else(|| cluster(&name, None), |of| node_pool(&name, &of));
        // Force can leave the work to the sweep.
        if rng.u8(..3) == 0 { hub.force_delete(&owner).await } else { hub.delete(&owner).await }
    }

    /// Call it before each change, while all deletes so far must be of works that are out of use.
    fn assert_no_work_in_use_was_deleted(&self, requests: &Requests) {
        let created = requests.iter().filter(|request| request.is("create", "manifestworks")).map(Request::json);
        let in_use = created.filter(|work| self.placement(owner_of(work)).as_deref() == Some(namespace_of(work)));
        let in_use: BTreeSet<_> = in_use.map(|work| text(&work["metadata"]["name"]).to_owned()).collect();
        let wrong = requests.matching(|it| it.is("delete", "manifestworks") && in_use.contains(&it.name));
        assert!(wrong.is_empty(), "works in use were deleted: {wrong}");
    }

    async fn check_settled(&self, hub: &Hub) -> Result<()> {
        let owners = hub.owners().await?;
        let works = hub.works().await?;
        let names: BTreeSet<_> = owners.iter().map(|owner| text(&owner["metadata"]["name"])).collect();
        ensure!(names == self.owners().map(String::as_str).collect(), "the owners are {names:?}");
        for owner in &owners {
            let name = text(&owner["metadata"]["name"]);
            let stored = &owner["status"]["bundle"];
            let own: Vec<_> = works.iter().filter(|work| owner_of(work) == name).collect();
            match (self.placement(name), &own[..]) {
                (None, []) => ensure!(stored.is_null(), "{name} still names {stored}"),
                (Some(site), [work]) if namespace_of(work) == site => {
                    let Value::Object(metadata) = &work["metadata"] else { bail!("a work has no metadata") };
                    matches(stored, &json!({"namespace": site, "name": metadata["name"], "uid": metadata["uid"]}))?;
                }
                (site, _) => bail!("{name} belongs in {site:?}, and has the works {own:?}"),
            }
        }
        let orphan = works.iter().find(|work| !names.contains(owner_of(work)));
        ensure!(orphan.is_none(), "there is an orphan: {orphan:?}");
        Ok(())
    }
}

fn owner_of(work: &Value) -> &str {
    text(&work["metadata"]["annotations"][OWNER_ANNOTATION]).rsplit('/').next().unwrap_or_default()
}

fn namespace_of(work: &Value) -> &str {
    text(&work["metadata"]["namespace"])
}

#[tokio::test]
async fn crashes_neither_leak_a_work_nor_delete_one_in_use() -> Result<()> {
    let hub = Hub::shared().await?;
    for index in 0..SITES {
        hub.add_namespace(&site(index)).await?;
    }
    let (mut host, proxy) = hub.proxied_host(json!({"orphanSweepSeconds": 1, "pageSize": PAGE_SIZE})).await;
    // Slow lists let owners and works appear in the middle of a sweep.
    proxy.inject(|request| is_sweep_list(request, "*", PAGE_SIZE), Fault::Delay(Duration::from_millis(60)));
    let mut fleet = Fleet::default();
    let mut changes = Rng::with_seed(SEED);
    let mut moments = Rng::with_seed(SEED + 1);

    for round in 0..KILLS {
        hub.apply(&marked_work("east", &format!("stray-{round}"), "cluster", "nobody")).await?;
        host.start().await;
        // From some write on, the host gets no answers. The server has carried those writes out.
        let fatal = moments.usize(1..150);
        let writes = AtomicUsize::new(0);
        let picks = move |request: &Request| request.is_write() && writes.fetch_add(1, Ordering::Relaxed) >= fatal;
        let silence = proxy.inject(picks, Fault::StallAfter(0));
        while silence.hits() == 0 {
            let seen = proxy.requests();
            fleet.assert_no_work_in_use_was_deleted(&seen);
            fleet.change(&hub, &mut changes).await?;
            eventually("the host reacts", async || {
                ensure!(proxy.requests().len() > seen.len() || silence.hits() > 0, "it is silent");
                Ok(())
            })
            .await;
        }
        host.kill();
        silence.clear();
    }

    host.start().await;
    eventually("the fleet has settled", async || fleet.check_settled(&hub).await).await;
    let requests = proxy.requests();
    fleet.assert_no_work_in_use_was_deleted(&requests);
    let [creates, deletes] = ["create", "delete"].map(|verb| requests.count(verb, "manifestworks"));
    eprintln!("{} changes led to {creates} creates and {deletes} deletes of works", fleet.names_used);
    assert!(deletes > KILLS, "no work but the strays was deleted");
    Ok(())
}
