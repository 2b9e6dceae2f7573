//! Timing work that several threads start together.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

/// What one thread does.
pub type Role<'a> = Box<dyn FnOnce() + Send + 'a>;

/// Runs each role on a thread. Returns the time from the first one's start to the last one's end.
///
/// If there are enough cores, each thread is pinned to its own.
pub fn time_together(roles: Vec<Role<'_>>) -> Duration {
    let count = roles.len();
    let cores = core_affinity::get_core_ids().filter(|cores| cores.len() >= count);
    let (cores, arrived) = (&cores, &AtomicUsize::new(0));
    let spans: Vec<_> = thread::scope(|scope| {
        let run = |(index, role): (usize, Role<'_>)| {
            if let Some(cores) = cores {
                core_affinity::set_for_current(cores[index]);
            }
            arrived.fetch_add(1, Relaxed);
            while arrived.load(Relaxed) < count {
                thread::yield_now();
            }
            let start = Instant::now();
            role();
            (start, Instant::now())
        };
        let threads: Vec<_> = roles
            .into_iter()
            .enumerate()
            .map(|role| scope.spawn(move || run(role)))
            .collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .collect()
    });
    let first = spans.iter().map(|span| span.0).min().unwrap();
    spans.iter().map(|span| span.1).max().unwrap() - first
}

/// Runs `work` on a thread pinned to a core, if there is one with that index. On Linux, threads that
/// it starts stay on that core too.
pub fn on_core<R: Send>(index: usize, work: impl FnOnce() -> R + Send) -> R {
    let core = core_affinity::get_core_ids().and_then(|cores| cores.get(index).copied());
    let pinned = move || {
        if let Some(core) = core {
            core_affinity::set_for_current(core);
        }
        work()
    };
    thread::scope(|scope| scope.spawn(pinned).join().unwrap())
}

/// Keeps the processor for `duration`, which is too short to sleep for.
pub fn spin_for(duration: Duration) {
    let start = Instant::now();
    while start.elapsed() < duration {
        std::hint::spin_loop();
    }
}
