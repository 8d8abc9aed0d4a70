//! One limit for all of an instance's memories and tables, each growth of which needs room in the host's budget.

use std::sync::Arc;

use bulkhead_budget::{Account, Reservation, Shortage};
use bytesize::ByteSize;
use wasmtime::{Engine, ResourceLimiterAsync, Result, bail};

use crate::arguments;

/// Why an instance did not get more memory.
#[derive(Clone, Copy)]
pub enum Refusal {
    Limit,
    Budget(Shortage),
}

pub struct MemoryLimiter {
    limit: ByteSize,
    used: u64,
    most_instances: usize,
    engine: Engine,
    pub account: Arc<Account>,
    pub reservation: Arc<Reservation>,
    pub refusal: Option<Refusal>,
}

impl MemoryLimiter {
    pub fn new(
        limit: ByteSize,
        most_instances: usize,
        engine: Engine,
        account: Arc<Account>,
        reservation: Arc<Reservation>,
    ) -> Self {
        Self { limit, used: 0, most_instances, engine, account, reservation, refusal: None }
    }

    /// A guest's memory never shrinks, so an instance that has grown this far is not used again.
    pub fn is_half_spent(&self) -> bool {
        self.used > self.limit.as_u64() / 2
    }

    /// The most that wasmtime may copy out of the guest for one call.
    pub fn hostcall_fuel(&self) -> usize {
        arguments::LARGEST.max(self.copy_of(self.used) as usize)
    }

    /// The room that is kept for such a copy. In a small budget it is less than the memory, or no large guest would fit.
    fn copy_of(&self, memory: u64) -> u64 {
        memory.min(self.account.budget().pool() / 8)
    }

    /// Traps rather than refuses: a guest that is refused memory seldom says so before it dies.
    async fn grow(&mut self, bytes: usize) -> Result<bool> {
        let bytes = bytes as u64;
        let wanted = self.used.saturating_add(bytes);
        if wanted > self.limit.as_u64() {
            self.refusal = Some(Refusal::Limit);
            bail!("it needs more than {} of memory (limits.memory)", self.limit);
        }
        let for_copies = self.copy_of(wanted) - self.copy_of(self.used);
        if let Err(shortage) = self.reservation.grow(bytes.saturating_add(for_copies)).await {
            self.refusal = Some(Refusal::Budget(shortage));
            bail!(shortage);
        }
        let fuel = self.hostcall_fuel();
        self.account.usage.add_memory(bytes);
        self.used = wanted;
        if self.hostcall_fuel() > fuel {
            // The store is out of reach here. Its epoch callback, which this brings about, passes the new fuel on.
            self.engine.increment_epoch();
        }
        Ok(true)
    }
}

impl Drop for MemoryLimiter {
    fn drop(&mut self) {
        self.account.usage.release_memory(self.used);
    }
}

#[wasmtime_wasi::async_trait]
impl ResourceLimiterAsync for MemoryLimiter {
    async fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> Result<bool> {
        self.grow(desired.saturating_sub(current)).await
    }

    async fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> Result<bool> {
        self.grow(desired.saturating_sub(current).saturating_mul(size_of::<usize>())).await
    }

    fn instances(&self) -> usize {
        self.most_instances
    }

    fn tables(&self) -> usize {
        64
    }

    /// Each reserves address space, however small it is.
    fn memories(&self) -> usize {
        8
    }
}
