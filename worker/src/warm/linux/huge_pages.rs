//! How much memory parents may spend on private copies of their code.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Of the machine's memory, or the container's.
const SHARE: u64 = 8;

pub struct Budget(AtomicU64);

pub struct Grant {
    budget: Arc<Budget>,
    bytes: u64,
}

impl Budget {
    pub fn of_this_machine() -> Budget {
        let read = |path| fs::read_to_string(path).ok();
        let setting = read("/sys/kernel/mm/transparent_hugepage/enabled");
        let is_enabled = setting.is_some_and(|setting| !setting.contains("[never]"));
        let machine = rustix::system::sysinfo();
        let memory = machine.totalram * u64::from(machine.mem_unit);
        let limit = read("/sys/fs/cgroup/memory.max").and_then(|max| max.trim().parse().ok());
        let memory = memory.min(limit.unwrap_or(u64::MAX));
        Budget(AtomicU64::new(if is_enabled { memory / SHARE } else { 0 }))
    }

    pub fn grant(self: &Arc<Self>, bytes: u64) -> Option<Grant> {
        let take = |left: u64| left.checked_sub(bytes);
        self.0.fetch_update(Relaxed, Relaxed, take).ok()?;
        let budget = Arc::clone(self);
        Some(Grant { budget, bytes })
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        self.budget.0.fetch_add(self.bytes, Relaxed);
    }
}
