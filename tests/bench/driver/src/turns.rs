//! A shared machine's speed drifts by more than the contenders differ, so they take brief turns.

use std::iter::repeat_n;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use rustix::process::Signal;

use crate::contender::Running;
use crate::stage::PATIENCE;

pub const TURN: Duration = Duration::from_secs(1);
/// A contender that has had no work for this long is done.
const IDLE: Duration = Duration::from_secs(1);

/// Lets each stopped contender run in turn until it is done, and says for how long each worked. Each gets as many turns
/// in a row as `turns` gives for its position.
pub async fn take_turns(
    contenders: &mut [Running],
    length: Duration,
    turns: impl Fn(usize) -> usize,
) -> Result<Vec<Duration>> {
    let mut worked = vec![Duration::ZERO; contenders.len()];
    let mut idle = worked.clone();
    let mut order: Vec<_> = (0..contenders.len()).flat_map(|position| repeat_n(position, turns(position))).collect();
    while let Some(&position) = order.first() {
        let running = &mut contenders[position];
        let has_worked = resume_for(running, length).await?;
        running.signal(Signal::STOP)?;
        if has_worked {
            worked[position] += length;
            idle[position] = Duration::ZERO;
        } else {
            idle[position] += length;
        }
        order.rotate_left(1);
        order.retain(|position| idle[*position] < IDLE);
        ensure!(worked[position] < 2 * PATIENCE, "{} never stops working", running.contender.label());
    }
    Ok(worked)
}

/// Lets the first stopped contender of each team run in turn, until it is idle and passes `check`, which is given the
/// team's position. The next of its team then takes its place.
pub async fn take_turns_in_teams(
    teams: &mut [Vec<Running>],
    length: Duration,
    check: impl AsyncFn(&Running, usize) -> Result<()>,
) -> Result<()> {
    let began = Instant::now();
    let mut teams: Vec<_> = teams.iter_mut().map(|team| team.iter_mut().peekable()).collect();
    while teams.iter_mut().any(|team| team.peek().is_some()) {
        for (position, team) in teams.iter_mut().enumerate() {
            let Some(running) = team.peek_mut() else { continue };
            let is_busy = resume_for(running, length).await?;
            let checked = if is_busy { Err(anyhow!("it never stops working")) } else { check(running, position).await };
            running.signal(Signal::STOP)?;
            match checked {
                Ok(()) => _ = team.next(),
                Err(_) if began.elapsed() < PATIENCE => {}
                Err(error) => return Err(error.context(format!("{} is not done", running.contender.label()))),
            }
        }
    }
    Ok(())
}

/// Says whether it has worked meanwhile.
async fn resume_for(running: &mut Running, length: Duration) -> Result<bool> {
    let before = running.usage()?;
    running.signal(Signal::CONT)?;
    tokio::time::sleep(length).await;
    Ok(running.has_worked(&before, &running.usage()?))
}
