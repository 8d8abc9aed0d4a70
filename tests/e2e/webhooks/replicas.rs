//! Steady writes through replicas that come, go and change. None may fail, and none may pass unchecked.

use std::cell::Cell;
use std::time::Duration;

use http::Method;
use wasm_encoder::{ComponentSection, CustomSection};

use super::balancer::Balancer;
use super::stage::*;
use crate::support::*;

/// Repeats `write` for as long as `changes` takes, and fails with the first that does.
async fn under_steady_writes(
    write: impl AsyncFn() -> Result<()>,
    changes: impl Future<Output = Result<()>>,
) -> Result<()> {
    let has_ended = Cell::new(false);
    let writes = async {
        while !has_ended.get() {
            write().await.with_context(|| format!("a write at {}", jiff::Timestamp::now()))?;
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        write().await
    };
    let changes = async { changes.await.map(|()| has_ended.set(true)) };
    tokio::try_join!(writes, changes).map(drop)
}

async fn expect_count(replica: &Replica, line: &str, count: usize) {
    eventually("a replica logs a line once more", async || {
        ensure!(replica.host.log().matches(line).count() >= count, "{line:?} is not there {count} times");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn no_write_fails_or_passes_unchecked_through_a_restart_an_upgrade_and_two_rotations() -> Result<()> {
    let cluster = Cluster::own().await;
    let mut balancer = Balancer::start().await?;
    let mut replicas = [(); 3].map(|()| balancer.add(&cluster));
    let mut upgrade = std::fs::read(component("webapp"))?;
    CustomSection { name: "upgraded".into(), data: Default::default() }.append_to_component(&mut upgrade);
    // This compiles both builds once, and not in each replica.
    replicas[0].host.write("webapp.wasm", &upgrade);
    let crd = replicas[0].apply_crds(&cluster, &balancer.url()).await?.remove(0);
    replicas[0].host.install("webapp");
    replicas[0].apply_crds(&cluster, &balancer.url()).await?;
    for replica in &mut replicas {
        replica.host.install("webapp").args(["--webhook-cert-lifetime", "50"]).spawn();
    }
    balancer.expect_backends(3).await;
    let issued = replicas.iter().map(|it| it.host.log().matches("issued a new CA").count()).sum::<usize>();
    assert_eq!(issued, 1);

    let app = web_app(&cluster, "v1alpha1", "shop", json!({"image": "shop:0"}));
    create(&cluster, &app, "").await?.success()?;
    let path = cluster.path(&app).await?;
    let count = Cell::new(0);
    let write = async || {
        let image = format!("shop:{}", count.replace(count.get() + 1) % 2);
        let good =
            cluster.request(Method::PATCH, &path, Some(&json!({"spec": {"image": image, "replicas": null}}))).await?;
        matches(&good.success()?, &json!({"spec": {"image": image, "replicas": 1}}))?;
        let bad = cluster.request(Method::PATCH, &path, Some(&json!({"spec": {"image": "shop:latest"}}))).await?;
        ensure!(bad.status == 422, "the tag latest is answered with {}", bad.body);
        Ok(())
    };
    let authority =
        async || anyhow::Ok(decoded(&cluster.get(&secret(&cluster)).await?.context("no Secret")?["data"]["ca.crt"]));
    let expect_distrusted = async |old: &str| {
        eventually("a CA has left every bundle", async || {
            let crd = cluster.get(&crd).await?.context("no CRD")?;
            let mut bundles = vec![decoded(&crd["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"])];
            for sort in ["Validating", "Mutating"] {
                let stored = cluster.get(&configuration(&cluster, sort)).await?.context("nothing is registered")?;
                bundles.push(decoded(&stored["webhooks"][0]["clientConfig"]["caBundle"]));
            }
            ensure!(bundles.iter().all(|bundle| !bundle.contains(old)));
            Ok(())
        })
        .await;
    };

    let changes = async {
        let first = authority().await?;
        let rotations = async {
            let second = eventually("the CA is renewed", async || {
                Some(authority().await?).filter(|now| *now != first).context("it is not")
            });
            let second = second.await;
            expect_distrusted(&first).await;
            expect_distrusted(&second).await;
        };
        let rollouts = async {
            for replica in &mut replicas {
                replica.host.stop().await;
                replica.host.start().await;
                balancer.expect_backends(3).await;
            }
            for replica in &mut replicas {
                replica.host.write("webapp.wasm", &upgrade);
                expect_count(replica, "plugin loaded", 3).await;
            }
        };
        tokio::join!(rotations, rollouts);

        let last = authority().await?;
        cluster.delete(&secret(&cluster)).await?;
        expect_distrusted(&last).await;
        Ok(())
    };
    under_steady_writes(write, changes).await
}

#[tokio::test]
async fn a_webhook_is_registered_last_and_unregistered_first() -> Result<()> {
    let cluster = Cluster::shared().await;
    let mut balancer = Balancer::start().await?;
    let [mut quick, mut slow, mut dead, mut refusing] = [(); 4].map(|()| balancer.add(&cluster));
    let named = |name: &str| doorman(&cluster, json!([{"name": name}]));
    with_doorman(&cluster, named("first")).await?;
    dead.host.args(["--leader-elect-lease-duration", "6"]);
    [&mut quick, &mut slow, &mut dead].into_iter().for_each(|replica| replica.host.spawn());
    balancer.expect_backends(3).await;

    let is_checked = Cell::new(false);
    let write = async || {
        create(&cluster, &thing(&cluster, "good", ""), "?dryRun=All").await?.success()?;
        let must_be_denied = is_checked.get();
        let bad = create(&cluster, &thing(&cluster, "bad", "deny"), "?dryRun=All").await?;
        let may_pass = !(must_be_denied && is_checked.get());
        ensure!(bad.status == 422 || (bad.status == 201 && may_pass), "a bad Thing is answered with {}", bad.body);
        Ok(())
    };
    let expect_denial_by = async |webhook: &str| {
        eventually("a webhook denies", async || {
            let reply = create(&cluster, &thing(&cluster, "bad", "deny"), "?dryRun=All").await?;
            ensure!(reply.body.to_string().contains(&format!("{webhook} says no")), "{}", reply.body);
            Ok(())
        })
        .await;
    };
    let changes = async {
        dead.host.kill();
        balancer.expect_backends(2).await;
        quick.host.settings("doorman", named("first")).install("doorman");
        quick.expect_status("it is not registered, since the replica").await;
        slow.host.settings("doorman", named("first")).install("doorman");
        expect_denial_by("first").await;
        is_checked.set(true);

        refusing.host.settings("doorman", json!({"config": {}})).install("doorman").spawn();
        refusing.expect_status("which only other replicas have").await;

        // The old name is answered, by the old version, until the new one has taken its place.
        quick.host.settings("doorman", named("second"));
        quick.expect_status("does not have this version of the plugin").await;
        let mut paused = named("second");
        paused["paused"] = true.into();
        slow.host.settings("doorman", paused);
        expect_denial_by("second").await;
        quick.host.stop().await;
        balancer.expect_backends(1).await;
        expect_denial_by("second").await;

        is_checked.set(false);
        std::fs::remove_file(slow.host.plugins().join("doorman.wasm"))?;
        expect_validators(&cluster, &[]).await;
        balancer.expect_backends(2).await;
        Ok(())
    };
    under_steady_writes(write, changes).await
}

#[tokio::test]
async fn what_is_registered_outlasts_a_stop_and_a_refusal_but_not_its_plugin() -> Result<()> {
    let cluster = Cluster::shared().await;
    let mut replica = start_doorman(&cluster, doorman(&cluster, json!([{"name": "check"}]))).await?;
    replica.host.stop().await;
    replica.host.configure("doorman", json!({})).start().await;
    expect_validators(&cluster, &["check"]).await;
    refusal(&create(&cluster, &thing(&cluster, "unchecked", ""), "").await?, 500);

    replica.host.stop().await;
    for file in ["doorman.wasm", "doorman.yaml"] {
        std::fs::remove_file(replica.host.plugins().join(file))?;
    }
    replica.host.start().await;
    ensure!(cluster.get(&configuration(&cluster, "Validating")).await?.is_none());
    Ok(())
}
