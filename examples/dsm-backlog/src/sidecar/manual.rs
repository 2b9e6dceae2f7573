//! For the benchmark only, and no part of the API.

use std::sync::Arc;

use permitq::{MpscQueue, WorkQueue};

use super::{Batch, Collector, Config, Layout, NameLock, Report, StartError};

/// A sidecar's tables and outbox with no threads, so that one drain can be timed.
#[allow(missing_debug_implementations)]
pub struct ManualDrain {
    collector: Collector,
    outbox: MpscQueue<Batch>,
    _lock: NameLock,
}

impl ManualDrain {
    /// Takes the name and creates the tables.
    pub fn new(config: &Config) -> Result<Self, StartError> {
        let _lock = NameLock::acquire(&config.name)?;
        let layout = Layout::new(config.bucket, config.tables)?;
        let outbox = MpscQueue::new(1);
        let report = Arc::new(Report::new(|_| {}));
        let mut collector = Collector::new(config, layout, outbox.sender(), report);
        collector.create_segment()?;
        Ok(Self {
            collector,
            outbox,
            _lock,
        })
    }

    /// Drains every bucket into the outbox and returns how many backlogs there were.
    pub fn drain(&mut self) -> u64 {
        self.collector.flush(None);
        let batch = self.outbox.try_take().unwrap_or_default();
        batch.values().map(|payload| payload.backlogs).sum()
    }
}
