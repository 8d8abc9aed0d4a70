//! A shared machine's speed drifts by more than the contenders differ, so they take brief turns.

use std::iter::repeat_n;
use std::time::Duration;

use anyhow::{Result, ensure};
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
    turn: Duration,
    turns: impl Fn(usize) -> usize,
) -> Result<Vec<Duration>> {
    let mut worked = vec![Duration::ZERO; contenders.len()];
    let mut idle = worked.clone();
    let mut order: Vec<_> = (0..contenders.len()).flat_map(|position| repeat_n(position, turns(position))).collect();
    while let Some(&position) = order.first() {
        let running = &mut contenders[position];
        let before = running.usage()?;
        running.signal(Signal::CONT)?;
        tokio::time::sleep(turn).await;
        running.signal(Signal::STOP)?;
        if running.has_worked(&before, &running.usage()?) {
            worked[position] += turn;
            idle[position] = Duration::ZERO;
        } else {
            idle[position] += turn;
        }
        order.rotate_left(1);
        order.retain(|position| idle[*position] < IDLE);
        ensure!(worked[position] < 2 * PATIENCE, "{} never stops working", running.contender.label());
    }
    Ok(worked)
}
