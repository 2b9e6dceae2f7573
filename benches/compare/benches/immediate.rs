//! The calls that do not wait: `cargo bench -p compare --bench immediate`.

mod ours;

use compare::item::{Record, SkimmedRecord};
use compare::job::{QueueOption, Shape};
use compare::jobs::Shared;
use compare::jobs::form::{BATCHES, PUSH, PUT};
use compare::jobs::immediate::{RoundTrip, Stream};
use compare::jobs::refusal::Refusal;
use compare::jobs::refusal::site::{OWN_FUNCTION, TIGHT_LOOP};
use compare::jobs::rival::BesideRival;
use compare::jobs::take::{DRAINS, SINGLES};
use compare::settings::Settings;
use compare::table::{Report, row, row_with};
use ours::{Linked, Mpmc, Mpsc, Permitq};
use permitq::{LinkedQueue, MpmcQueue, MpscQueue};

type MpscDrainingInto = Permitq<MpscQueue<()>, true>;
type LinkedDrainingInto = Permitq<LinkedQueue<()>, true>;
type MpmcDrainingInto = Permitq<MpmcQueue<()>, true>;

const ALONE: Shape = Shape::ONE_THREAD;

fn threads(producers: u64) -> Shape {
    Shape::threads(producers, 1)
}

fn paced(producers: u64, consumers: u64) -> Shape {
    Shape::threads(producers, consumers).pause_micros(3)
}

#[rustfmt::skip]
fn main() {
    let mut report = Report::new(Settings::from_args());
    let two_refused = Shape::threads(2, 0);

    report.compare("Refusal", vec![
        row::<Mpsc, Refusal<TIGHT_LOOP>>("In a tight loop, 2 threads", two_refused),
        row::<Mpsc, Refusal<OWN_FUNCTION, Record>>("In a function of its own, 256 bytes, 2 threads", two_refused),
        row::<Mpsc, Refusal<TIGHT_LOOP, String>>("Of a `String`, 2 threads", two_refused),
        row::<Mpsc, Refusal<TIGHT_LOOP>>("While an item leaves every 10 µs", threads(1).pause_micros(10)),
    ]);

    report.compare("Beside a rival", vec![
        row::<Mpsc, BesideRival>("A put, with up to 1 µs between puts", Shape::threads(2, 0).capacity(8192).pause_micros(1)),
    ]);

    report.compare("MPSC, one thread", vec![
        row::<Mpsc, RoundTrip<PUSH>>("`try_push` + take", ALONE),
        row::<Mpsc, RoundTrip<PUT>>("`try_put` + take", ALONE),
        row::<Mpsc, RoundTrip<PUSH>>("`try_push` + take, capacity 1", ALONE.capacity(1)),
        row::<Mpsc, RoundTrip<PUSH>>("`try_push` + take, capacity 16", ALONE.capacity(16)),
        row::<Mpsc, RoundTrip<PUSH, Record>>("`try_push` + take, 256 bytes", ALONE),
        row::<Mpsc, RoundTrip<PUSH, SkimmedRecord>>("`try_push` + take, 256 bytes, one field read", ALONE),
        row::<Mpsc, RoundTrip<PUT, Record>>("`try_put` + take, 256 bytes", ALONE),
        row::<Mpsc, RoundTrip<PUSH, String>>("`try_push` + take, `String`", ALONE),
        row::<Mpsc, RoundTrip<BATCHES>>("Batches + `process_batch`", ALONE),
        row::<MpscDrainingInto, RoundTrip<BATCHES>>("Batches + `drain_into`, capacity 10,240", ALONE.capacity(10_240)),
    ]);

    report.compare("MPSC, single takes", vec![
        row::<Mpsc, Stream<PUSH, SINGLES>>("1 producer `try_push`", threads(1)),
        row::<Mpsc, Stream<PUSH, SINGLES>>("4 producers `try_push`", threads(4)),
        row::<Mpsc, Stream<PUT, SINGLES>>("1 producer `try_put`", threads(1)),
        row::<Mpsc, Stream<PUSH, SINGLES>>("1 producer `try_push`, capacity 1", threads(1).capacity(1)),
        row::<Mpsc, Stream<PUSH, SINGLES>>("1 producer `try_push`, capacity 16", threads(1).capacity(16)),
        row::<Mpsc, Stream<PUSH, SINGLES, Record>>("1 producer `try_push`, 256 bytes", threads(1)),
        row::<Mpsc, Stream<PUT, SINGLES, String>>("4 producers `try_put`, `String`", threads(4)),
    ]);

    report.compare("MPSC, drains", vec![
        row::<Mpsc, Stream<PUSH, DRAINS>>("1 producer `try_push`, paced", paced(1, 1)),
        row::<Mpsc, Stream<PUSH, DRAINS>>("8 producers `try_push`, paced", paced(8, 1)),
        row::<Mpsc, Stream<PUT, DRAINS>>("8 producers `try_put`, paced", paced(8, 1)),
        row::<Mpsc, Stream<BATCHES, DRAINS>>("8 producers in batches, paced", paced(8, 1)),
        row::<Mpsc, Stream<PUSH, DRAINS>>("1 producer `try_push`, eager", threads(1)),
        row::<Mpsc, Stream<PUT, DRAINS>>("8 producers `try_put`, eager", threads(8)),
    ]);

    report.compare("MPMC", vec![
        row::<Mpmc, RoundTrip<PUSH>>("`try_push` + take, one thread", ALONE),
        row::<Mpmc, RoundTrip<BATCHES>>("Batches + `process_batch`, one thread", ALONE),
        row::<MpmcDrainingInto, RoundTrip<BATCHES>>("Batches + `drain_into`, one thread", ALONE),
        row::<Mpmc, Shared<Stream<PUSH, SINGLES>>>("4 producers, 4 consumers, single takes", Shape::threads(4, 4)),
        row::<Mpmc, Shared<Stream<PUSH, DRAINS>>>("2 producers, 2 paced consumers", paced(2, 2)),
    ]);

    report.compare("Linked", vec![
        row::<Linked, RoundTrip<PUSH>>("`try_push` + take, one thread", ALONE),
        row::<LinkedDrainingInto, RoundTrip<BATCHES>>("Batches + `drain_into`, one thread", ALONE),
        row::<Linked, Stream<PUSH, SINGLES>>("1 producer, single takes", threads(1)),
        row::<LinkedDrainingInto, Shared<Stream<PUSH, DRAINS>>>("2 producers, 2 paced consumers", paced(2, 2)),
    ]);

    let (both, agent) = (QueueOption::ByteBudgetAndCounts, threads(1).capacity(2048).drain(512));
    report.compare("A byte budget and counts", vec![
        row_with::<MpscDrainingInto, Stream<PUT, DRAINS>>(both, "1 producer `try_put`, `drain_into` of 512", agent),
        row_with::<MpscDrainingInto, Stream<PUT, DRAINS>>(both, "The same, paced", agent.pause_micros(3)),
    ]);

    let options = [
        ("Counts", QueueOption::Counts),
        ("Timing 1 in 100", QueueOption::TimingOneIn(100)),
        ("Timing every item", QueueOption::TimingOneIn(1)),
        ("Byte budget", QueueOption::ByteBudget),
    ];
    report.costs("Options", &options, vec![
        row::<Mpsc, RoundTrip<PUSH>>("`try_push` + take, one thread", ALONE),
        row::<Mpsc, RoundTrip<PUT>>("`try_put` + take, one thread", ALONE),
        row::<Mpsc, RoundTrip<BATCHES>>("Batches + drain, one thread", ALONE),
        row::<Mpsc, Stream<PUSH, DRAINS>>("1 producer `try_push`, paced", paced(1, 1)),
        row::<Mpsc, Refusal<TIGHT_LOOP>>("Refusal, one thread", ALONE),
        row::<Mpsc, Refusal<TIGHT_LOOP>>("Refusal, 2 threads", two_refused),
    ]);

    report.finish();
}
