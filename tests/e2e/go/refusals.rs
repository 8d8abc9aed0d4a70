//! What a plugin cannot do as a process would is refused at load, by name.

use super::operator::{Form, Operator, check, compile};
use crate::support::*;

#[tokio::test]
#[ignore = "needs Go: run `make test-go`"]
async fn what_is_not_supported_is_refused_by_name() -> Result<()> {
    compile().await?;
    let folder = Scratch::new("go")?;
    let part = |name| json!({"env": {"PART": name}});
    for (config, name) in [
        (part("every-replica"), "differential.onEveryReplica, which is to run without leader election"),
        (part("typed-requests"), "whose requests are not reconcile.Request"),
        (part("old-queue"), "UsePriorityQueue"),
        (part("summary"), "probe_seconds, which is a SUMMARY"),
        (part("reads"), "its Setup also runs where there is none"),
        (part("unlisted-webhook"), "Setup registers [/validate]"),
        (part("pprof"), "PprofBindAddress"),
        (json!({"env": {"PART": []}}), "env.PART must be"),
        (json!({"evn": {}}), "evn"),
    ] {
        let (output, errors) = failure_of(&mut check(&folder, config)?).await?;
        assert!(output.contains(name) || errors.contains(name), "{name:?} is not in {output}{errors}");
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs Go: run `make test-go`"]
async fn what_cannot_be_seen_at_load_fails_by_name() -> Result<()> {
    let mut operator = Operator::new(Form::Plugin, "late").await?;
    operator.apply_probe("any", json!({})).await?;
    operator.start().await?;
    operator.expect("checks: done").await;
    let errors = operator.notes_on("late");
    for name in ["watches or informers of its own", "indexes that are added after Setup", "connections of its own"] {
        assert!(errors.iter().any(|error| error.contains(name)), "{name:?} is not in {errors:#?}");
    }
    Ok(())
}
