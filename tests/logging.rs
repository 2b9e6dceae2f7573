//! What a worker says through the `log` facade.
//!
//! A process has one logger, so it sorts messages by the name of the thread that they come on, and each
//! test gives its worker a name of its own.
#![cfg(feature = "log")]

#[allow(dead_code)]
#[path = "worker/rig.rs"]
mod rig;
#[allow(dead_code)]
#[path = "worker/sim.rs"]
mod sim;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex, Once, OnceLock, Weak};
use std::thread;
use std::time::Duration;

use log::{Level, LevelFilter, Log, Metadata, Record};
use permitq::{LinkedQueue, MpscQueue};

use rig::*;
use sim::{Sim, ms};

/// An item and a key that no message may show.
const SECRET: u32 = 987_654_321;
const RUNNERS: [Runner; 3] = [Runner::Thread, Runner::Tokio, Runner::Futures];

type Listener = Arc<dyn Fn(&Record<'_>) + Send + Sync>;

static LISTENERS: Mutex<BTreeMap<String, Listener>> = Mutex::new(BTreeMap::new());
/// Messages that came on any other thread, such as a producer's.
static STRAYS: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Switchboard;

impl Log for Switchboard {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &Record<'_>) {
        let name = thread::current().name().unwrap_or_default().to_owned();
        let listener = LISTENERS.lock().unwrap().get(&name).cloned();
        match listener {
            Some(listener) => listener(record),
            None => STRAYS.lock().unwrap().push(record.args().to_string()),
        }
    }

    fn flush(&self) {}
}

/// One worker's messages.
struct Heard(Receiver<(Level, String, String)>);

impl Heard {
    /// Names `builder`'s threads. The logger runs `react` before it passes each message on.
    fn with(builder: Builder, react: impl Fn() + Send + Sync + 'static) -> (Builder, Self) {
        static INSTALL: Once = Once::new();
        INSTALL.call_once(|| {
            log::set_logger(&Switchboard).unwrap();
            log::set_max_level(LevelFilter::Trace);
        });
        let (sender, messages) = channel();
        let listener = move |record: &Record<'_>| {
            react();
            let (target, text) = (record.target().to_owned(), record.args().to_string());
            let _ = sender.send((record.level(), target, text));
        };
        let mut listeners = LISTENERS.lock().unwrap();
        let name = format!("logged-{}", "i".repeat(listeners.len())); // No digits, as counts are sought.
        listeners.insert(name.clone(), Arc::new(listener));
        (builder.thread_name(name), Self(messages))
    }

    fn new(builder: Builder) -> (Builder, Self) {
        Self::with(builder, || {})
    }

    #[track_caller]
    fn expect(&self, word: &str) -> String {
        let (level, target, text) = self.0.recv_timeout(PATIENCE).expect("no message came");
        assert_eq!((level, &*target), (Level::Warn, "permitq"));
        assert!(text.contains(word), "no {word:?} in {text:?}");
        assert!(!text.contains(&SECRET.to_string()), "{text:?}");
        text
    }

    /// Expects to hear that `items` were given up.
    #[track_caller]
    fn expect_loss(&self, items: usize) {
        let text = self.expect("on_failure");
        let mut numbers = text.split(|c: char| !c.is_ascii_digit());
        assert!(numbers.any(|n| n == items.to_string()), "{items}: {text}");
    }

    #[track_caller]
    fn expect_nothing(&self) {
        assert_eq!(so_far(&self.0), []);
        assert_eq!(STRAYS.lock().unwrap().clone(), [""; 0]);
    }
}

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// Retries come at most a second apart, so a message is at most a second late.
fn builder() -> Builder {
    let builder = Worker::builder(MpscQueue::new(64)).max_delay(ms(0));
    builder.backoff(ms(100), secs(1)).jitter_seed(1)
}

/// A simulated worker, whose backend is down until the test says otherwise.
struct Outage {
    worker: Worker,
    sim: Sim,
    heard: Heard,
    is_down: Rc<Cell<bool>>,
}

impl Outage {
    fn new(builder: Builder) -> Self {
        let (builder, heard) = Heard::new(builder);
        let is_down = Rc::new(Cell::new(true));
        let fails = Rc::clone(&is_down);
        let verdict = move |_: &mut _| if fails.get() { Err(401) } else { Ok(()) };
        let (worker, sim) = Sim::with(builder, ms(0), verdict);
        Self {
            worker,
            sim,
            heard,
            is_down,
        }
    }

    fn put(&mut self, items: usize) {
        push(&self.worker.producer(), vec![SECRET; items]);
        self.sim.run();
    }

    /// Gives each of `keys` keys an item.
    fn put_by_key(&mut self, keys: u32) {
        let table = self.worker.keyed(1000, |_: &u32| LinkedQueue::new(4));
        (0..keys).for_each(|key| push(&table.producer(&(SECRET + key)).unwrap(), [SECRET]));
        self.sim.run();
    }

    #[track_caller]
    fn is_quiet_for(&mut self, time: Duration) {
        self.sim.pass(time);
        self.heard.expect_nothing();
    }

    #[track_caller]
    fn says_within(&mut self, time: Duration, word: &str) {
        self.sim.pass(time);
        self.heard.expect(word);
        self.heard.expect_nothing();
    }

    fn recover(&mut self) {
        self.is_down.set(false);
        self.says_within(secs(2), "recovered");
        assert_eq!(self.worker.report().left(), 0);
    }
}

#[test]
fn an_outage_is_heard_after_five_seconds_then_once_a_minute_and_when_it_ends() {
    for builder in [builder(), builder().retries(u32::MAX)] {
        let mut outage = Outage::new(builder);
        outage.put(3);
        outage.is_quiet_for(ms(4999));
        outage.says_within(ms(1001), "on_retry");
        // Past the patience, where the retries become a search.
        for minute in 1..=4 {
            let earliest = secs(5 + 60 * minute);
            outage.is_quiet_for(earliest - ms(1) - outage.sim.clock.now());
            outage.says_within(secs(minute + 1) + ms(1), "on_retry");
        }
        outage.recover();
        outage.put(1);
        outage.is_quiet_for(secs(600));
    }
}

#[test]
fn short_outages_do_not_add_up_to_a_warning() {
    let mut outage = Outage::new(builder());
    for round in 1..=30 {
        outage.is_down.set(true);
        outage.put(1);
        outage.is_quiet_for(secs(4));
        outage.is_down.set(false);
        outage.is_quiet_for(secs(2));
        assert_eq!(outage.worker.report().exported, round);
    }
}

#[test]
fn a_backend_that_flaps_is_warned_of_once_a_minute() {
    let mut outage = Outage::new(builder());
    // Each round takes 10 s.
    for round in 0..6 {
        outage.is_down.set(true);
        outage.put(1);
        if round == 0 {
            outage.says_within(secs(8), "on_retry");
            outage.recover();
        } else {
            outage.is_quiet_for(secs(8));
            outage.is_down.set(false);
            outage.is_quiet_for(secs(2));
        }
    }
    outage.is_down.set(true);
    outage.put(1);
    outage.says_within(secs(8), "on_retry");
    outage.recover();
}

#[test]
fn many_keys_share_one_warning_a_minute() {
    for keys in [1, 2, 50] {
        let mut outage = Outage::new(builder());
        outage.put_by_key(keys);
        outage.is_quiet_for(ms(4999));
        outage.says_within(secs(2), "on_retry");
        outage.is_quiet_for(secs(58));
        outage.says_within(secs(4), "on_retry");
        outage.recover();
    }
}

#[test]
fn a_healthy_key_neither_hides_nor_ends_another_keys_outage() {
    let (builder, heard) = Heard::new(builder());
    let (worker, mut sim) = Sim::with(builder, ms(0), |batch| match batch[0] {
        SECRET => Err(401),
        _ => Ok(()),
    });
    let keys = worker.keyed(2, |_: &u32| LinkedQueue::new(4));
    push(&keys.producer(&SECRET).unwrap(), [SECRET]);
    for _ in 0..300 {
        push(&keys.producer(&1).unwrap(), [1]);
        sim.pass(ms(100));
    }
    assert_eq!(worker.report().exported, 300);
    heard.expect("on_retry");
    heard.expect_nothing();
}

#[test]
fn losses_are_heard_at_once_then_once_a_minute_and_when_the_worker_ends() {
    let mut outage = Outage::new(builder().retries(0));
    // A success after each loss, so that no outage is warned of too.
    let lose = |outage: &mut Outage, items| {
        for (is_down, items) in [(true, items), (false, 1)] {
            outage.is_down.set(is_down);
            outage.put(items);
            outage.sim.pass(secs(1));
        }
    };
    lose(&mut outage, 3);
    outage.heard.expect_loss(3);
    lose(&mut outage, 7);
    lose(&mut outage, 11);
    outage.is_quiet_for(secs(52));
    lose(&mut outage, 13);
    outage.heard.expect_nothing();
    lose(&mut outage, 17);
    outage.heard.expect_loss(7 + 11 + 13 + 17);
    lose(&mut outage, 19);
    outage.is_quiet_for(secs(10));
    outage.worker.producer().close();
    outage.sim.run();
    assert!(outage.sim.has_ended());
    outage.heard.expect_loss(19);
    outage.heard.expect_nothing();
}

#[test]
fn what_a_stop_gives_up_is_heard() {
    let mut outage = Outage::new(builder());
    outage.put(23);
    outage.sim.stop(&outage.worker);
    outage.heard.expect_loss(23);
    outage.heard.expect_nothing();
}

#[test]
fn what_a_drop_gives_up_is_heard() {
    let (builder, heard) = Heard::new(builder().drop_timeout(ms(20)));
    let worker = Runner::Thread.start(builder, |_| Err(401));
    push(&worker.producer(), [SECRET]);
    drop(worker);
    heard.expect_loss(1);
}

#[test]
fn losses_that_go_to_on_failure_are_not_logged() {
    let (builder, failures) = with_failures(builder().retries(0));
    let mut outage = Outage::new(builder);
    outage.put(2);
    push(&outage.worker.producer(), [1]);
    outage.sim.stop(&outage.worker);
    assert_eq!(so_far(&failures).len(), 2);
    outage.heard.expect_nothing();
}

#[test]
fn a_logger_may_call_the_worker() {
    for runner in RUNNERS {
        let shared = Arc::new(OnceLock::<Weak<Worker>>::new());
        let (slot, (sender, reports)) = (Arc::clone(&shared), channel());
        let (builder, heard) = Heard::with(builder().retries(0), move || {
            let worker = slot.get().and_then(Weak::upgrade).unwrap();
            // Both take the worker's lock.
            let keys = worker.keyed(1, |_: &u32| LinkedQueue::new(1));
            let _ = sender.send((keys.producer(&0).is_ok(), worker.report().panics));
        });
        let worker = Arc::new(runner.start(builder, |_| Err(401)));
        shared.set(Arc::downgrade(&worker)).unwrap();
        push(&worker.producer(), [SECRET]);
        heard.expect_loss(1);
        assert_eq!(next(&reports), (true, 0), "{runner:?}");
    }
}

#[test]
fn a_logger_that_writes_into_the_worker_does_not_loop() {
    for runner in RUNNERS {
        let (builder, producer) = over(MpscQueue::new(4));
        let (echo, calls) = (producer.clone(), Arc::new(AtomicUsize::new(0)));
        let (builder, heard) = Heard::with(builder.max_delay(ms(0)), move || _ = echo.try_push(1));
        let counted = Arc::clone(&calls);
        let worker = runner.start(builder, move |_| {
            counted.fetch_add(1, SeqCst);
            Err(401)
        });
        push(&producer, [SECRET]);
        heard.expect_loss(1);
        // In a loop, each flush would find one more message to give up.
        for _ in 0..5 {
            let _ = flush(&worker);
        }
        heard.expect_nothing();
        assert_eq!(tally(shutdown(&worker).unwrap()), [0, 2, 0, 0, 0]);
        heard.expect_loss(1);
        assert_eq!(calls.load(SeqCst), 2, "{runner:?}");
    }
}

#[test]
fn a_logger_that_waits_for_room_under_its_mutex_does_not_deadlock() {
    for runner in RUNNERS {
        // With a rival, the mutex is held by a producer that waits for room. Without, by the logger.
        for has_rival in [false, true] {
            let (builder, producer) = over(MpscQueue::new(1));
            let writer = Arc::new(Mutex::new(producer.clone()));
            let logger = Arc::clone(&writer);
            let write = move || _ = logger.lock().unwrap().put(|| 3);
            let (builder, heard) = Heard::with(builder, write);
            let (worker, gate) = runner.gated(builder);
            push(&producer, [SECRET]);
            assert_eq!(gate.arrival(), [SECRET]);
            push(&producer, [1]);
            let (locked, is_locked) = channel();
            thread::spawn(move || {
                let writer = writer.lock().unwrap();
                (0..usize::from(has_rival) * 3).for_each(|step| {
                    let _ = locked.send(step);
                    writer.put(|| 2).unwrap();
                });
            });
            // Returns once the rival has the mutex, or has gone.
            let _ = is_locked.recv();
            gate.release(Err(401));
            drop(gate);
            heard.expect_loss(1);
            assert_eq!(abandoned(shutdown(&worker)), 1);
            let exported = 2 + usize::from(has_rival) * 3;
            assert_eq!(tally(worker.report()), [exported, 1, 0, 0, 0], "{runner:?}");
        }
    }
}

#[test]
fn a_logger_that_hangs_or_panics_does_not_stop_the_worker() {
    for runner in RUNNERS {
        for panics in [false, true] {
            let ((enter, entered), (release, released)) = (channel(), channel::<()>());
            let released = Mutex::new(released);
            let (builder, _heard) = Heard::with(builder().retries(0), move || {
                let _ = enter.send(());
                if panics {
                    explode("logger");
                }
                let _ = released.lock().unwrap().recv();
            });
            let (worker, gate) = runner.gated(builder);
            gate.release(Err(401));
            drop(gate);
            push(&worker.producer(), [SECRET]);
            next(&entered);
            push(&worker.producer(), [1]);
            assert_eq!(abandoned(shutdown(&worker)), 1);
            assert_eq!(tally(worker.report()), [1, 1, 0, 0, 0], "{runner:?}");
            drop(release);
        }
    }
}
