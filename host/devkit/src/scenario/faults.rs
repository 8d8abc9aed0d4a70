//! `--faults`: runs a scenario again with a fault at each of its writes, and wants the same end state.

use super::end_state::EndState;
use super::failure::Failure;
use super::journal::Fault;
use super::setup::Setup;
use super::stage::{Purpose, Stage};

/// How many faults a scenario has stood.
#[derive(Default)]
pub struct Tally {
    pub struck: usize,
    /// Their write did not happen again.
    pub missed: usize,
}

pub async fn try_each(setup: &mut Setup<'_>) -> Result<Tally, Failure> {
    let (end_state, faults) =
        learn(setup).await.map_err(|failure| failure.context("run again with no fault".into()))?;
    let mut tally = Tally::default();
    for (fault, number) in faults.iter().zip(1..) {
        tracing::info!("fault {number} of {}: {fault}", faults.len());
        let played =
            setup.play(Purpose::Comparing, Some(fault.clone()), async |stage| compare(stage, &end_state).await).await;
        match (played, setup.journal.struck()) {
            (Ok(()), Some(_)) => tally.struck += 1,
            (Ok(()), None) => tally.missed += 1,
            (Err(failure), Some(fault)) => return Err(failure.context(format!("with {fault}"))),
            (Err(failure), None) => return Err(failure.context("run again with no fault".into())),
        }
    }
    Ok(tally)
}

async fn learn(setup: &mut Setup<'_>) -> Result<(EndState, Vec<Fault>), Failure> {
    let one = setup.play(Purpose::Comparing, None, async |stage| stage.snapshot(None).await).await?;
    let finish = async |stage: &mut Stage<'_>| {
        let common =
            async |stage: &Stage<'_>| EndState::common(one.clone(), stage.snapshot(Some(&one.collections)).await?);
        stage.wait(common).await
    };
    let end_state = setup.play(Purpose::Comparing, None, finish).await?;
    Ok((end_state, Fault::all(&setup.journal.writes_since(0))))
}

async fn compare(stage: &mut Stage<'_>, end_state: &EndState) -> anyhow::Result<()> {
    let is_the_same = async |stage: &Stage<'_>| end_state.compare(stage.snapshot(Some(&end_state.collections)).await?);
    stage.wait(is_the_same).await
}
