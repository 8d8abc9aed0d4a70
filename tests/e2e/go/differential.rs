//! The same operator runs under controller-runtime's manager and as a plugin, and must do the same in both.

use jiff::Timestamp;

use super::operator::{Form, Operator};
use crate::support::*;

/// Runs one script against each form, side by side, and returns what it has found in both.
async fn in_both_forms(part: &str, script: impl AsyncFn(&mut Operator) -> Result<Vec<String>>) -> Result<Vec<String>> {
    let run = async |form| script(&mut Operator::new(form, part).await?).await;
    let (process, plugin) = tokio::try_join!(run(Form::Process), run(Form::Plugin))?;
    let lacking =
        |from: &[String], other: &[String]| from.iter().filter(|it| !other.contains(it)).cloned().collect::<Vec<_>>();
    ensure!(
        process == plugin,
        "only the process has {:#?}, and only the plugin {:#?}",
        lacking(&process, &plugin),
        lacking(&plugin, &process)
    );
    Ok(plugin)
}

fn owned_by(name: &str, controller: bool) -> Value {
    let owner = json!({"apiVersion": super::operator::PROBES, "kind": "Probe", "name": name, "uid": name, "controller": controller});
    json!({"metadata": {"ownerReferences": [owner]}})
}

#[tokio::test]
#[ignore = "needs Go: run `make test-go`"]
async fn its_own_writes_take_an_object_through_its_phases() -> Result<()> {
    let phases = in_both_forms("triggers", async |operator| {
        operator.start().await?;
        let probe = operator.apply_probe("phases", json!({})).await?;
        operator.expect("phases: Three").await;
        operator.cluster.delete(&probe).await?;
        operator.expect("phases: gone").await;
        let mut phases = operator.notes_on("phases");
        phases.dedup();
        Ok(phases)
    });
    assert_eq!(phases.await?, ["finalizer", "One", "Two", "Three", "finalized", "gone"]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs Go: run `make test-go`"]
async fn predicates_see_every_event_and_what_they_reject_runs_nothing() -> Result<()> {
    let notes = in_both_forms("triggers", async |operator| {
        let edit = async |operator: &Operator, value: u32| {
            operator.apply("v1", "ConfigMap", "watched", json!({"data": {"value": value.to_string()}})).await
        };
        let watched = edit(operator, 0).await?;
        operator.apply("v1", "ConfigMap", "filtered", json!({"data": {"value": "filtered"}})).await?;
        operator.apply_probe("guarded", json!({"spec": {"size": 1}})).await?;
        operator.start().await?;
        operator.expect("guarded: generation 1, has id true").await;
        operator.expect("events: create 0, initial true").await;
        for value in 1..=3 {
            edit(operator, value).await?;
        }
        operator.cluster.delete(&watched).await?;
        edit(operator, 4).await?;
        operator.expect("events: create 4, initial false").await;
        operator.apply_probe("guarded", json!({"spec": {"size": 2}})).await?;
        operator.expect("guarded: generation 2, has id true").await;
        Ok(["events", "guarded", "rejected"].map(|topic| operator.notes_on(topic).join("; ")).into())
    });
    let events =
        "create 0, initial true; update 0 to 1; update 1 to 2; update 2 to 3; delete 3; create 4, initial false";
    assert_eq!(notes.await?, [events, "generation 1, has id true; generation 2, has id true", ""]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs Go: run `make test-go`"]
async fn owners_and_map_functions_name_the_same_keys() -> Result<()> {
    let controlling = in_both_forms("triggers", async |operator| {
        operator.start().await?;
        operator.apply("v1", "ServiceAccount", "shared", owned_by("one-of-many", false)).await?;
        operator.apply("v1", "ServiceAccount", "controlled", owned_by("controller", true)).await?;
        for topic in ["every", "for-owner"] {
            operator.expect(&format!("{topic}: NAMESPACE/one-of-many")).await;
            operator.expect(&format!("{topic}: NAMESPACE/controller")).await;
        }
        operator.expect("controlling: NAMESPACE/controller").await;

        let label = async |value| {
            operator.apply("v1", "ConfigMap", "mapped", json!({"metadata": {"labels": {"maps-to": value}}})).await
        };
        label("old").await?;
        operator.expect("mapped: /old").await;
        // A request with no name at all is a key too.
        label("").await?;
        operator.expect("mapped: /").await;
        eventually("the old state is mapped too", async || {
            ensure!(operator.notes_on("mapped").iter().filter(|it| *it == "/old").count() == 2, "it is not");
            Ok(())
        })
        .await;
        Ok(operator.notes_on("controlling"))
    });
    assert_eq!(controlling.await?, ["NAMESPACE/controller"]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs Go: run `make test-go`"]
async fn results_errors_and_panics_are_retried_alike_and_state_is_kept() -> Result<()> {
    let runs = [
        ("terminal", 1),
        ("delayed-error", 3),
        ("panics", 3),
        ("requeues", 3),
        ("pauses", 2),
        ("limited", 25),
        ("backoff", 18),
    ];
    let counts = in_both_forms("triggers", async |operator| {
        operator.start().await?;
        for (name, _) in runs {
            let controller = if name == "limited" { name } else { "default" };
            operator.apply_probe(name, json!({"metadata": {"labels": {"results": controller}}})).await?;
        }
        for (name, count) in runs {
            operator.expect(&format!("{name}: run {count}")).await;
        }
        let counts = runs.map(|(name, _)| operator.notes_on(name).len().to_string());
        operator
            .apply_probe("terminal", json!({"metadata": {"labels": {"results": "default", "edited": "yes"}}}))
            .await?;
        operator.expect("terminal: run 2").await;
        Ok(counts.into())
    });
    assert_eq!(counts.await?, runs.map(|(_, count)| count.to_string()));
    Ok(())
}

#[tokio::test]
#[ignore = "needs Go: run `make test-go`"]
async fn the_clients_give_the_same_answers() -> Result<()> {
    let notes = in_both_forms("client", async |operator| {
        let inherited =
            operator.cluster.object("v1", "ConfigMap", "inherited", json!({"data": {"kept": "old", "dropped": "1"}}));
        let file = Scratch::new("go")?;
        let mut apply = operator.cluster.kubectl();
        apply.args(["apply", "--server-side", "--field-manager=operator", "-f"]);
        output_of(apply.arg(file.write("inherited.json", inherited.to_string())?)).await?;
        operator.apply_probe("start", json!({})).await?;
        operator.start().await?;
        operator.expect("checks: done").await;
        Ok(operator.notes())
    });
    let notes = notes.await?;
    assert!(!notes.iter().any(|note| note.starts_with("panic")), "{notes:#?}");
    // A few, to show that the two have not merely failed alike.
    for note in [
        "copies: cached [ConfigMap], 1 managers",
        "indexes: red: [both[Probe] red[Probe]], no error",
        "writes: a stale update: Conflict",
        "errors: not granted: Forbidden",
        "managers: patched: [operator Apply manager Update map[kept:new more:1]]",
        "deletes: job-0: no error, [orphan]",
        "deletes: left: [c[]]",
        "goroutines: after panics: zero, 6, true",
    ] {
        assert!(notes.iter().any(|it| it == note), "{note:?} is not among {notes:#?}");
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs Go: run `make test-go`"]
async fn setup_learns_which_kinds_the_cluster_has() -> Result<()> {
    let notes = in_both_forms("optional", async |operator| {
        operator.apply("v1", "ServiceAccount", "child", owned_by("owner", true)).await?;
        operator.start().await?;
        operator.expect("optional: owner with [ServiceAccount]").await;
        Ok(operator.notes())
    });
    notes.await.map(drop)
}

#[tokio::test]
#[ignore = "needs Go: run `make test-go`"]
async fn runnables_goroutines_and_resyncs_go_on_between_reconciles() -> Result<()> {
    let notes = in_both_forms("background", async |operator| {
        operator.start().await?;
        operator.expect("ticks: NAMESPACE/tick-2").await;
        operator.apply_probe("any", json!({})).await?;
        operator.expect("outlives: timer").await;
        let template = json!({"template": {"spec": {"containers": [{"name": "main", "image": "none"}]}}});
        operator.apply("v1", "PodTemplate", "resynced", template).await?;
        operator.expect("resync: run 3").await;
        let notes = ["runnable", "ticks", "outlives"].map(|topic| operator.notes_on(topic).join("; "));

        operator.apply_probe("fails", json!({})).await?;
        eventually("a runnable's error ends the operator", async || {
            ensure!(operator.log().contains("as planned"), "it has not");
            // A process would be started again by its pod. The host does that for a plugin.
            let fresh_starts = operator.notes_on("resync").iter().filter(|it| *it == "run 1").count();
            ensure!(operator.form == Form::Process || fresh_starts == 2, "it has not started again");
            Ok(())
        })
        .await;
        Ok(notes.into())
    });
    let ticks = "NAMESPACE/tick-0; NAMESPACE/tick-1; NAMESPACE/tick-2";
    assert_eq!(notes.await?, ["reads the cache: <nil>", ticks, "goroutine: <nil>; timer"]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs Go: run `make test-go`"]
async fn a_runnable_ends_with_the_lease_and_starts_afresh_with_the_next() -> Result<()> {
    let notes = in_both_forms("lease", async |operator| {
        let lease = operator.elect().await;
        operator.start().await?;
        operator.expect("runnable: starts").await;
        let mut taken = lease.clone();
        taken["spec"] = json!({"holderIdentity": "another", "leaseDurationSeconds": 6});
        operator.cluster.patch(&taken).await?;
        eventually("it loses the Lease", async || {
            operator.has_lost_its_lease().await?.then_some(()).context("not yet")
        })
        .await;
        // A beat may be under way.
        let lost = Timestamp::now() + jiff::SignedDuration::from_secs(1);
        if operator.form == Form::Process {
            operator.start().await?;
        }
        eventually("the runnable starts again", async || {
            (operator.notes_on("runnable").len() == 2).then_some(()).context("not yet")
        })
        .await;

        let held = operator.cluster.get(&lease).await?.context("the Lease")?;
        let won: Timestamp = held["spec"]["acquireTime"].as_str().context("a time")?.parse()?;
        ensure!(lost < won, "the Lease was never another's");
        let beats = operator.notes_on("beat").iter().map(|it| it.parse()).collect::<Result<Vec<Timestamp>, _>>()?;
        ensure!(!beats.is_empty(), "the runnable has not run");
        Ok(beats.iter().filter(|beat| (lost..won).contains(beat)).map(|beat| format!("a beat at {beat}")).collect())
    });
    assert_eq!(notes.await?, [""; 0]);
    Ok(())
}
