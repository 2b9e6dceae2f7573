//! Calls that must not read the clock, which panics on bare WebAssembly.

use std::time::Duration;

use permitq::{MpscQueue, Options, StatsLevel, Wake, WorkQueue};

#[unsafe(no_mangle)]
pub extern "C" fn run() -> u32 {
    let options = Options::new().stats(StatsLevel::counts());
    let mut queue = MpscQueue::with_options(1, options).unwrap();
    assert_eq!(queue.wait(1, Duration::ZERO), Wake::TimedOut);
    assert_eq!(queue.take_timeout(Duration::ZERO), None);
    queue.try_push(7).unwrap();
    assert!(queue.put_timeout(Duration::ZERO, || 8).is_err());
    assert_eq!(queue.read_stats().unwrap().counts.admitted, 1);
    queue.try_take().unwrap()
}
