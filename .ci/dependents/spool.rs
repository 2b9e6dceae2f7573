//! A first program for the spool: a record that one run could not send is sent by the next.

use std::error::Error;
use std::sync::mpsc;
use std::time::Duration;

use permitq::{BatchWorker, MpscQueue, WorkQueue};
use permitq_spool::Spool;

fn main() -> Result<(), Box<dyn Error>> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/records");
    let nobody = MpscQueue::new(1);
    drop(Spool::open(folder, 1 << 20, nobody.producer())?.put(|| b"order 7".to_vec())?);

    let (sender, sent) = mpsc::channel();
    let builder = BatchWorker::builder(MpscQueue::new(1)).receipts();
    let worker = builder.spawn(move |batch| sender.send(Vec::clone(&batch[0])))?;
    let _spool = Spool::open(folder, 1 << 20, worker.producer())?;
    assert_eq!(sent.recv_timeout(Duration::from_secs(60))?, b"order 7");
    println!("the next run sent the record");
    Ok(())
}
