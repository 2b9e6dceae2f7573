//! Blocking and async waiting, on every backing.

#[macro_use]
mod harness;
#[path = "../support/thresholds.rs"]
mod thresholds;

mod blocking;
mod cancellation;
mod channel;
#[cfg(target_os = "linux")]
mod child;
mod cooperation;
mod crowd;
mod deferred;
mod executors;
#[cfg(target_os = "linux")]
mod idle;
mod long_lines;
mod porting;
mod shares;
mod sleeper;
mod stream;
mod turns;
mod wake_ups;
mod wakers;
