//! Replicas that share plugins through Leases.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;

use crate::support::*;

/// Short, so that takeovers are quick, and long enough for a machine that is overloaded.
const LEASE_SECONDS: i64 = 6;

/// A host that reaches the API server through a proxy of its own, which shows what it sent and when.
struct Replica {
    host: Host,
    proxy: Proxy,
}

impl Replica {
    async fn spawn(cluster: &Cluster, lease_seconds: i64, plugins: &[(&str, Value)]) -> Self {
        let mut host = Host::new(cluster);
        let proxy = Proxy::start(cluster).await;
        for (plugin, controller) in plugins {
            let config = json!({"namespace": cluster.namespace(), "controllers": [controller]});
            host.install_as(plugin, "puppet").configure(plugin, config);
        }
        host.args(["--leader-elect", "--leader-elect-namespace", cluster.namespace(), "--shutdown-grace", "2"]);
        host.args(["--leader-elect-lease-duration", &lease_seconds.to_string()])
            .env("HOSTNAME", "same")
            .through(&proxy)
            .spawn();
        Self { host, proxy }
    }

    async fn start(cluster: &Cluster, lease_seconds: i64, controller: Value) -> Self {
        let mut replica = Self::spawn(cluster, lease_seconds, &[("p", controller)]).await;
        replica.host.wait_until_ready().await;
        replica
    }

    /// How many Leases it says that it holds.
    async fn leads(&self) -> anyhow::Result<f64> {
        self.host.metrics().await?.sum("leader_election_master_status", &[])
    }

    async fn expect_leads(&self, count: f64) {
        eventually("the replica holds its share", async || {
            let leads = self.leads().await?;
            ensure!(leads == count, "it holds {leads} Leases, not {count}");
            Ok(())
        })
        .await;
    }

    /// Its accepted swaps of the plugin's Lease that made or kept it the holder.
    fn renewals(&self, plugin: &str) -> Requests {
        let is_own =
            |it: &Request| it.json()["spec"]["holderIdentity"].as_str().is_some_and(|it| it.starts_with("same_"));
        self.proxy
            .requests()
            .matching(|it| is_swap(it, plugin) && it.status.is_some_and(|code| code < 300) && is_own(it))
    }

    async fn expect_more_renewals(&self, count: usize) {
        let wanted = self.renewals("p").0.len() + count;
        eventually("the Lease is renewed", async || {
            (self.renewals("p").0.len() >= wanted).then_some(()).context("not yet")
        })
        .await;
    }

    fn writes(&self, plugin: &str) -> Requests {
        self.proxy.requests().writes().matching(|it| it.user_agent.ends_with(&format!("plugin/{plugin}")))
    }

    /// How long after its Lease's deadline the latest of its writes arrived; negative if none was late.
    fn lateness(&self, plugin: &str, lease_seconds: i64) -> f64 {
        let renewals = self.renewals(plugin).0;
        let since_renewal = |write: &Request| {
            let renewed = renewals.iter().map(|renewal| renewal.at).filter(|at| *at <= write.at).max();
            write.at.duration_since(renewed.expect("a write with no Lease before it")).as_secs_f64()
        };
        self.writes(plugin).0.iter().map(since_renewal).fold(0.0, f64::max) - lease_seconds as f64 * 2.0 / 3.0
    }
}

fn is_swap(request: &Request, plugin: &str) -> bool {
    request.resource == "leases"
        && request.is_write()
        && request.json()["metadata"]["name"] == format!("bulkhead-{plugin}")
}

fn is_release(request: &Request) -> bool {
    request.json()["spec"]["holderIdentity"] == ""
}

/// One key that writes all the time.
fn scribe() -> Value {
    let object = json!({"metadata": {"name": "scratch"}, "data": {"at": "$now"}});
    json!({"keys": ["k"], "quiet": true, "steps": [{"write": {"method": "apply", "object": object}}, {"requeue": 300}]})
}

fn lease(cluster: &Cluster, plugin: &str, fields: Value) -> Value {
    cluster.object("coordination.k8s.io/v1", "Lease", &format!("bulkhead-{plugin}"), fields)
}

async fn expect_a_write_after(replica: &Replica, time: Timestamp) {
    eventually("the replica writes", async || {
        replica.writes("p").0.iter().any(|it| it.at > time).then_some(()).context("not yet")
    })
    .await;
}

#[tokio::test]
async fn a_lease_expires_by_when_it_last_changed_and_not_by_the_time_that_it_shows() {
    let cluster = Cluster::shared().await;
    let renew = async |hours: i64| {
        let time = format!("{:.6}", Timestamp::now() + jiff::SignedDuration::from_hours(hours));
        let spec = json!({"holderIdentity": "another", "leaseDurationSeconds": LEASE_SECONDS, "renewTime": time});
        cluster.apply(&lease(&cluster, "p", json!({ "spec": spec }))).await.unwrap();
    };
    renew(-1).await;
    let mut replica = Replica::spawn(&cluster, LEASE_SECONDS, &[("p", scribe())]).await;
    // It looks at most twice a second, so by then the Lease would have run out.
    eventually("the replica has watched the Lease for long", async || {
        renew(-1).await;
        (replica.proxy.requests().count("list", "leases") as i64 > 2 * LEASE_SECONDS + 4)
            .then_some(())
            .context("not yet")
    })
    .await;
    assert_eq!((replica.renewals("p").0.len(), replica.writes("p").0.len()), (0, 0));
    let lists = replica.proxy.requests().matching(|it| it.is("list", "leases"));
    assert!(lists.iter().all(|list| list.query("labelSelector").is_some()), "{lists}");
    replica.host.wait_until_ready().await;

    renew(1).await;
    expect_a_write_after(&replica, Timestamp::now()).await;
}

#[tokio::test]
async fn a_holder_that_is_cut_off_or_stopped_writes_nothing_once_another_has_taken_over() {
    let cluster = Cluster::shared().await;
    let first = Replica::start(&cluster, LEASE_SECONDS, scribe()).await;
    first.expect_leads(1.0).await;
    let mut second = Replica::start(&cluster, LEASE_SECONDS, scribe()).await;

    let partition =
        first.proxy.inject(|request| request.resource == "leases", Fault::refuse(503, "ServiceUnavailable"));
    expect_a_write_after(&second, Timestamp::now()).await;
    first.host.expect_log(&["lost the Lease"]).await;
    let taken_over = second.renewals("p").0[0].at;
    assert!(first.writes("p").0.iter().all(|write| write.at < taken_over), "{}", first.writes("p"));
    partition.clear();

    second.host.signal(Signal::STOP);
    expect_a_write_after(&first, Timestamp::now()).await;
    let written = second.writes("p").0.len();
    second.host.signal(Signal::CONT);
    second.host.expect_log(&["lost the Lease"]).await;
    first.expect_more_renewals(1).await;
    // One may have been past the gate when the process was stopped.
    assert!(second.writes("p").0.len() <= written + 1, "{}", second.writes("p"));
}

#[tokio::test]
async fn a_renewal_that_hangs_or_loses_its_reply_does_not_cost_the_lease() {
    let cluster = Cluster::shared().await;
    let busy = json!({"keys": ["a", "b"], "quiet": true, "steps": [{"spin": 100}, {"requeue": 300}]});
    let replica = Replica::start(&cluster, 15, busy).await;
    replica.expect_leads(1.0).await;
    for fault in [Fault::Stall, Fault::DropReply] {
        replica.proxy.inject_times(1, |request| is_swap(request, "p"), fault).expect_hits(1).await;
        replica.expect_more_renewals(1).await;
    }
    let log = replica.host.log();
    assert!(log.matches("won the Lease").count() == 1 && !log.contains("lost the Lease"));
}

#[tokio::test]
async fn on_sigterm_a_guest_that_never_returns_is_cancelled_before_the_lease_is_released() {
    let cluster = Cluster::shared().await;
    let write = scribe()["steps"][0].clone();
    let endless = json!({"keys": ["k"], "steps": (0..2000).flat_map(|_| [write.clone(), json!({"spin": 20})]).collect::<Vec<_>>()});
    let mut replica = Replica::start(&cluster, LEASE_SECONDS, endless).await;
    expect_a_write_after(&replica, Timestamp::MIN).await;
    replica.host.stop().await;

    let requests = replica.proxy.requests();
    let released = requests.0.iter().position(|it| is_swap(it, "p") && is_release(it)).expect("the Lease is released");
    assert!(!requests.0[released..].iter().any(|it| it.is_write() && it.resource == "configmaps"), "{requests}");
    assert_eq!(cluster.get(&lease(&cluster, "p", json!({}))).await.unwrap().unwrap()["spec"]["holderIdentity"], "");
    replica.host.expect_log(&["reconcile failed", "the plugin was stopped"]).await;
}

#[tokio::test]
async fn replicas_of_one_host_name_spread_the_plugins_and_outlive_a_deleted_lease() {
    let cluster = Cluster::shared().await;
    let plugins = ["p", "q"].map(|plugin| (plugin, json!({"keys": ["k"]})));
    let mut replicas = [
        Replica::spawn(&cluster, LEASE_SECONDS, &plugins).await,
        Replica::spawn(&cluster, LEASE_SECONDS, &plugins).await,
    ];
    for deleted in [false, true] {
        if deleted {
            cluster.delete(&lease(&cluster, "p", json!({}))).await.unwrap();
        }
        eventually("each replica holds one Lease", async || {
            let mut holders = BTreeSet::new();
            for (plugin, _) in &plugins {
                let stored = cluster.get(&lease(&cluster, plugin, json!({}))).await?.context("a Lease is missing")?;
                holders.extend(
                    stored["spec"]["holderIdentity"].as_str().filter(|it| it.starts_with("same_")).map(String::from),
                );
            }
            ensure!(
                holders.len() == 2 && replicas[0].leads().await? == 1.0 && replicas[1].leads().await? == 1.0,
                "{holders:?}"
            );
            Ok(())
        })
        .await;
    }
    replicas[0].host.stop().await;
    replicas[1].expect_leads(2.0).await;
}

#[tokio::test]
async fn a_standby_runs_only_what_is_for_every_replica_and_lists_again_before_it_takes_over() {
    let cluster = Cluster::shared().await;
    let controller = json!({"keys": ["k"], "everyReplica": true, "watches": [{"kind": "Secret"}], "steps": [{"try": [scribe()["steps"][0]]}]});
    let mut holder = Replica::start(&cluster, 15, controller.clone()).await;
    holder.expect_leads(1.0).await;
    let standby = Replica::start(&cluster, 15, controller).await;
    standby.host.expect_log(&["ran {", "NotLeader"]).await;
    assert!(standby.writes("p").0.is_empty());

    holder.host.stop().await;
    expect_a_write_after(&standby, Timestamp::MIN).await;
    let won = standby.renewals("p").0[0].at;
    let wrote = standby.writes("p").0[0].at;
    let lists = standby.proxy.requests().matching(|it| it.is("list", "secrets") && it.query("fieldSelector").is_none());
    assert!(lists.0.iter().any(|list| (won..wrote).contains(&list.at)), "{lists}");
}

#[tokio::test]
#[ignore = "a measurement of about two minutes, with the default Lease times"]
async fn measure_handovers_among_three_replicas_under_load() {
    let cluster = Cluster::own().await;
    let objects = 30;
    let plugins = ["p", "q", "r"].map(|plugin| {
        let copy = json!({"kind": "Secret", "metadata": {"name": format!("{plugin}-$name")}, "stringData": {"of": "$uid"}});
        let steps = json!([{"write": {"method": "apply", "object": copy}}, {"requeue": 1500}]);
        (plugin, json!({"quiet": true, "watches": [{"kind": "ConfigMap", "keyBy": "object", "labels": {"load": "yes"}}], "steps": steps}))
    });
    let mut replicas = Vec::new();
    for _ in &plugins {
        replicas.push(Replica::spawn(&cluster, 15, &plugins).await);
    }
    let source = |number: usize| {
        cluster.object("v1", "ConfigMap", &format!("o{number}"), json!({"metadata": {"labels": {"load": "yes"}}}))
    };
    let renew_objects = async || {
        for number in 0..objects {
            _ = cluster.delete(&source(number)).await;
            cluster.apply(&source(number)).await.unwrap();
        }
    };
    renew_objects().await;

    for (victim, (signal, name)) in
        [(Signal::TERM, "SIGTERM"), (Signal::KILL, "SIGKILL"), (Signal::STOP, "SIGSTOP")].into_iter().enumerate()
    {
        for replica in &replicas {
            replica.expect_leads(1.0).await;
        }
        let began = Timestamp::now();
        let written = |replica: &Replica, plugin: &str, since| {
            replica.writes(plugin).0.iter().map(|it| it.at).find(|at| *at > since)
        };
        let held = || {
            plugins.iter().map(|(plugin, _)| *plugin).find(|plugin| written(&replicas[victim], plugin, began).is_some())
        };
        let plugin = eventually("the replica is at work", async || held().context("not yet")).await;

        let signalled = Timestamp::now();
        replicas[victim].host.signal(signal);
        renew_objects().await;
        let others = || replicas.iter().enumerate().filter(|(number, _)| *number != victim);
        let successor = async || others().find_map(|(_, other)| written(other, plugin, signalled)).context("not yet");
        let resumed = within(Duration::from_secs(120), "another replica writes", successor).await;
        println!(
            "{name}: the first write by another replica came after {:.1?}",
            resumed.duration_since(signalled).unsigned_abs()
        );
        if signal == Signal::STOP {
            replicas[victim].host.signal(Signal::CONT);
            replicas[victim].host.expect_log(&["lost the Lease"]).await;
        } else {
            replicas[victim].host.wait_for_exit().await;
            replicas[victim].host.start().await;
        }
    }

    for (number, (plugin, _)) in (0..objects).flat_map(|number| plugins.iter().map(move |plugin| (number, plugin))) {
        let uid = cluster.get(&source(number)).await.unwrap().unwrap()["metadata"]["uid"].as_str().unwrap().to_owned();
        let data = json!({"data": {"of": base64::Engine::encode(&base64::prelude::BASE64_STANDARD, uid)}});
        cluster.expect(&cluster.object("v1", "Secret", &format!("{plugin}-o{number}"), data)).await;
    }
    let all = || replicas.iter().flat_map(|replica| plugins.iter().map(move |(plugin, _)| (replica, *plugin)));
    let writes: usize = all().map(|(replica, plugin)| replica.writes(plugin).0.len()).sum();
    let lateness = all().map(|(replica, plugin)| replica.lateness(plugin, 15)).fold(f64::MIN, f64::max);
    println!("{writes} writes; the closest to its Lease's deadline came {:.1} s before it", -lateness);
    assert!(lateness < 0.0);
}
