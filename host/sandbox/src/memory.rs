//! One budget for all of an instance's memories and tables.

use std::sync::Arc;

use bulkhead_telemetry::usage::Usage;
use bytesize::ByteSize;
use wasmtime::{ResourceLimiter, Result, bail};

pub struct MemoryBudget {
    limit: ByteSize,
    used: u64,
    most_instances: usize,
    usage: Arc<Usage>,
    pub exceeded: bool,
}

impl MemoryBudget {
    pub fn new(limit: ByteSize, most_instances: usize, usage: Arc<Usage>) -> Self {
        Self { limit, used: 0, most_instances, usage, exceeded: false }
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
        self.usage.add_memory(bytes as u64);
        self.used = wanted;
        Ok(true)
    }
}

impl Drop for MemoryBudget {
    fn drop(&mut self) {
        self.usage.release_memory(self.used);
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
