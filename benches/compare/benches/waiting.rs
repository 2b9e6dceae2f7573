//! The calls that sleep: `cargo bench -p compare --bench waiting`.

mod ours;

use compare::item::SkimmedRecord;
use compare::job::Shape;
use compare::jobs::Shared;
use compare::jobs::form::{PUSH, PUT};
use compare::jobs::take::{DRAINS, SINGLES};
use compare::jobs::waiting::{TaskPingPong, Tasks, ThreadPingPong, Threads, WakeTask, WakeThread};
use compare::settings::Settings;
use compare::table::{Report, row};
use ours::{Linked, Mpmc, Mpsc};

const ONE: Shape = Shape::threads(1, 1);
const FOUR: Shape = Shape::threads(4, 1);
const FOUR_BY_FOUR: Shape = Shape::threads(4, 4);
/// Long enough for every contender to have stopped spinning and gone to sleep.
const IDLE: Shape = ONE.pause_micros(700);

#[rustfmt::skip]
fn main() {
    let mut report = Report::new(Settings::from_args());

    report.compare("Blocking", vec![
        row::<Mpsc, ThreadPingPong>("Ping-pong", ONE.capacity(1)),
        row::<Mpsc, Threads<PUSH, SINGLES>>("1 producer, single takes", ONE),
        row::<Mpsc, Threads<PUSH, SINGLES>>("1 producer, single takes, capacity 1", ONE.capacity(1)),
        row::<Mpsc, Threads<PUSH, SINGLES>>("4 producers, single takes, capacity 16", FOUR.capacity(16)),
        row::<Mpsc, Threads<PUSH, DRAINS>>("4 producers push, waiting for 256", FOUR),
        row::<Mpsc, Threads<PUT, DRAINS>>("4 producers put, waiting for 256", FOUR),
        row::<Mpmc, Shared<Threads<PUSH, SINGLES>>>("MPMC, 4 producers, 4 consumers, single takes", FOUR_BY_FOUR),
        row::<Mpmc, Shared<Threads<PUSH, SINGLES>>>("MPMC, 4 producers, 4 consumers, capacity 16", FOUR_BY_FOUR.capacity(16)),
        row::<Linked, Shared<Threads<PUSH, SINGLES>>>("Linked, unbounded, 4 producers, 4 consumers", FOUR_BY_FOUR.capacity(usize::MAX)),
    ]);

    report.compare("Async, one thread", vec![
        row::<Mpsc, Tasks<PUSH, SINGLES>>("1 producer, single takes, capacity 1", ONE.on_one_thread().capacity(1)),
        row::<Mpsc, Tasks<PUSH, SINGLES>>("4 producers, single takes, capacity 16", FOUR.on_one_thread().capacity(16)),
        row::<Mpsc, Tasks<PUSH, SINGLES, SkimmedRecord>>("4 producers, single takes, 256 bytes, one field read", FOUR.on_one_thread()),
    ]);

    report.compare("Async, two threads", vec![
        row::<Mpsc, TaskPingPong>("Ping-pong", ONE.capacity(1)),
        row::<Mpsc, Tasks<PUSH, SINGLES>>("1 producer, single takes", ONE),
        row::<Mpsc, Tasks<PUSH, SINGLES>>("4 producers, single takes, capacity 16", FOUR.capacity(16)),
        row::<Mpsc, Tasks<PUSH, SINGLES, SkimmedRecord>>("4 producers, single takes, 256 bytes, one field read", FOUR),
        row::<Mpsc, Tasks<PUSH, DRAINS>>("4 producers push, waiting for 256", FOUR),
        row::<Mpsc, Tasks<PUT, DRAINS>>("4 producers put, waiting for 256", FOUR),
        row::<Mpmc, Shared<Tasks<PUSH, SINGLES>>>("MPMC, 4 producers, 4 consumers, single takes", FOUR_BY_FOUR),
    ]);

    report.compare("Latency", vec![
        row::<Mpsc, WakeThread>("Waking a thread", IDLE).run_millis(100),
        row::<Mpsc, WakeTask>("Waking a task", IDLE).run_millis(100),
    ]);

    report.finish();
}
