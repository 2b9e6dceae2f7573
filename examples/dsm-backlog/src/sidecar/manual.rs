//! For the benchmark only, and no part of the API.

use std::sync::Arc;

use permitq::{MpscQueue, WorkQueue};

use super::parcel::Parcel;
use super::{Collector, Config, Layout, NameLock, Report, Spool, StartError};

/// A sidecar's tables and outbox with no threads, so that one drain can be timed.
#[allow(missing_debug_implementations)]
pub struct ManualDrain {
    collector: Collector,
    outbox: MpscQueue<Arc<Parcel>>,
    spool: Arc<Spool>,
    _lock: NameLock,
}

impl ManualDrain {
    /// Takes the name and creates the tables.
    pub fn new(config: &Config) -> Result<Self, StartError> {
        let _lock = NameLock::acquire(&config.name)?;
        let layout = Layout::new(config.bucket, config.tables)?;
        let outbox = MpscQueue::new(1);
        let report = Arc::new(Report::new(|_| {}));
        let (spool, left) = Spool::open(&config.name, Arc::clone(&report))?;
        let (spool, producer) = (Arc::new(spool), outbox.producer());
        let queues = Box::new(move |_: &_, _| Some(producer.clone()));
        let mut collector =
            Collector::new(config, layout, queues, (Arc::clone(&spool), left), report);
        collector.create_segment()?;
        Ok(Self {
            collector,
            outbox,
            spool,
            _lock,
        })
    }

    /// Drains every bucket into the outbox and returns how many backlogs there were.
    pub fn drain(&mut self) -> u64 {
        self.collector.flush(None);
        let parcel = self.outbox.try_take().filter(|parcel| parcel.settle());
        parcel.map_or(0, |parcel| parcel.payload.backlogs)
    }
}

impl Drop for ManualDrain {
    fn drop(&mut self) {
        self.spool.remove();
    }
}
