//! The batch worker that syncs accepted records. Those that come during one sync share the next.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::Thread;

use permitq::{Batch, BatchWorker, LinkedQueue, Options, Tracked};

use crate::error::Error;
use crate::ledger::{Ledger, Side};
use crate::store::Store;

pub(crate) type Record = Tracked<Vec<u8>>;

/// The memory of the records that may wait for a sync, and of those that one sync may take.
const WAITING_BYTES: usize = 4 << 20;
const SYNC_BYTES: usize = 2 << 20;
const LARGEST_RECORD: usize = 1 << 30;

/// The memory that a record of `bytes` takes, with its receipt.
pub(crate) fn footprint(bytes: usize) -> usize {
    bytes + 192
}

/// `feeder` is woken after each write.
pub(crate) fn start(
    store: Arc<Store>,
    ledger: &Arc<Ledger>,
    feeder: Thread,
) -> io::Result<BatchWorker<Record>> {
    let options = Options::new().byte_budget(WAITING_BYTES, |it: &Record| footprint(it.capacity()));
    let queue = LinkedQueue::with_options(WAITING_BYTES, options).map_err(io::Error::other)?;
    let [for_retries, for_refunds, ledger] = [ledger; 3].map(Arc::clone);
    BatchWorker::builder(queue)
        .receipts()
        .thread_name("permitq-spool")
        .batch_size(usize::MAX)
        .batch_bytes(SYNC_BYTES)
        .retries(u32::MAX)
        // A drop waits for a slow disk, but not for a broken one.
        .retry_if(move |_| !for_retries.is_dropped.load(Relaxed))
        .on_failure(move |records, _| {
            let bytes = records.iter().map(|record| record.len() as u64).sum();
            for_refunds.refund(records.len() as u64, bytes);
        })
        .spawn(move |records| {
            let result = save(records, &store, &ledger);
            ledger.set_failure(Side::Writer, result.clone().err());
            result.inspect(|()| feeder.unpark())
        })
        .map_err(io::Error::other)
}

fn save(batch: &Batch<Record>, store: &Store, ledger: &Ledger) -> Result<(), Error> {
    // One that large outweighs a sync, so it comes alone.
    if batch[0].len() > LARGEST_RECORD {
        batch.reject(0);
        return Ok(());
    }
    let end = store.append(ledger.end(), batch.iter().map(|record| record.as_slice()))?;
    let bytes = batch.iter().map(|record| record.len() as u64).sum();
    ledger.add(batch.len() as u64, bytes, end);
    Ok(())
}
