//! One budget for all of an instance's memories and tables.

use bytesize::ByteSize;
use prometheus::IntGauge;
use wasmtime::{ResourceLimiter, Result, bail};

pub struct MemoryBudget {
    limit: ByteSize,
    used: u64,
    most_instances: usize,
    /// Of all the plugin's instances.
    total: IntGauge,
    pub exceeded: bool,
}

impl MemoryBudget {
    pub fn new(limit: ByteSize, most_instances: usize, total: IntGauge) -> Self {
        Self { limit, used: 0, most_instances, total, exceeded: false }
    }

    /// A guest's memory never shrinks, so an instance that has grown this far is not used again.
    pub fn is_half_spent(&self) -> bool {
        self.used > self.limit.as_u64() / 2
    }

    /// Traps rather than refuses: a guest that is refused memory seldom says so before it dies.
    fn grow(&mut self, bytes: usize) -> Result<bool> {
        let wanted = self.used.saturating_add(bytes as u64);
        if wanted > self.limit.as_u64() {
            self.exceeded = true;
            bail!("it needs more than {} of memory (limits.memory)", self.limit);
        }
        self.total.add(bytes as i64);
        self.used = wanted;
        Ok(true)
    }
}

impl Drop for MemoryBudget {
    fn drop(&mut self) {
        self.total.sub(self.used as i64);
    }
}

impl ResourceLimiter for MemoryBudget {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> Result<bool> {
        self.grow(desired.saturating_sub(current))
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> Result<bool> {
        self.grow(desired.saturating_sub(current).saturating_mul(size_of::<usize>()))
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
