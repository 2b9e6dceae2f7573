//! Which peers run each job.

use crate::item::{Record, SkimmedRecord};
use crate::job::{Job, Lineup, Linked, MultiConsumer, Run, SingleConsumer};
use crate::jobs::Shared;
use crate::jobs::form::{BATCHES, PUSH, PUT};
use crate::jobs::immediate::{RoundTrip, Stream};
use crate::jobs::paced::Paced;
use crate::jobs::refusal::Refusal;
use crate::jobs::refusal::site::{OWN_FUNCTION, TIGHT_LOOP};
use crate::jobs::rival::BesideRival;
use crate::jobs::take::{DRAINS, SINGLES};
use crate::jobs::waiting::{TaskPingPong, Tasks, ThreadPingPong, Threads, WakeTask, WakeThread};
use crate::peers::channels::*;
use crate::peers::pipelines::{RecvLoop, Threshold};
use crate::peers::queues::{ArrayQueue, IsFull, SegQueue, Thingbuf};
use crate::peers::swap::Swap;

/// Gives each of the jobs these peers. `inline(never)` keeps their code in this crate.
macro_rules! lineup {
    ($class:ty, $peers:tt, [$($job:ty),* $(,)?]) => {
        $(lineup!(@one $class, $peers, $job);)*
    };
    (@one $class:ty, [$($peer:ty),*], $job:ty) => {
        impl Lineup<$class> for $job {
            #[inline(never)]
            fn peers() -> Vec<(&'static str, Run)> {
                vec![$((<$peer>::LABEL, <Self as Job<$peer>>::run)),*]
            }
        }
    };
}

#[rustfmt::skip]
lineup!(
    SingleConsumer,
    [ArrayQueue, IsFull, Kanal, CrossfireMpsc, FibreMpsc, Swap, Crossbeam, Thingbuf, Tokio, Flume, Std],
    [Refusal<TIGHT_LOOP>, Refusal<OWN_FUNCTION, Record>, Refusal<TIGHT_LOOP, String>]
);

#[rustfmt::skip]
lineup!(
    SingleConsumer,
    [ArrayQueue, Kanal, CrossfireMpsc, FibreMpsc, Swap, Crossbeam, Thingbuf, Tokio, Flume, Std],
    [
        RoundTrip<PUSH>, RoundTrip<PUT>, RoundTrip<BATCHES>,
        RoundTrip<PUSH, Record>, RoundTrip<PUT, Record>, RoundTrip<PUSH, String>,
        Stream<PUSH, SINGLES>, Stream<PUT, SINGLES>,
        Stream<PUSH, SINGLES, Record>, Stream<PUT, SINGLES, String>,
        Stream<PUSH, DRAINS>, Stream<PUT, DRAINS>, Stream<BATCHES, DRAINS>, BesideRival,
    ]
);

// Each item type compiles a peer again, so this one has only the fastest.
lineup!(
    SingleConsumer,
    [ArrayQueue, Kanal, CrossfireMpsc, Swap, Tachyonix, Tokio],
    [RoundTrip<PUSH, SkimmedRecord>]
);

#[rustfmt::skip]
lineup!(
    MultiConsumer,
    [ArrayQueue, Kanal, CrossfireMpmc, FibreMpmc, Swap, Crossbeam, Thingbuf, Flume],
    [RoundTrip<PUSH>, RoundTrip<BATCHES>, Shared<Stream<PUSH, SINGLES>>, Shared<Stream<PUSH, DRAINS>>]
);

#[rustfmt::skip]
lineup!(
    Linked,
    [SegQueue, Kanal],
    [RoundTrip<PUSH>, RoundTrip<BATCHES>, Stream<PUSH, SINGLES>, Shared<Stream<PUSH, DRAINS>>]
);

#[rustfmt::skip]
lineup!(
    SingleConsumer,
    [Kanal, CrossfireMpsc, FibreMpsc, Swap, Crossbeam, Flume, Tokio],
    [Threads<PUSH, SINGLES>, Threads<PUSH, DRAINS>, Threads<PUT, DRAINS>, ThreadPingPong, WakeThread]
);

lineup!(
    MultiConsumer,
    [Kanal, CrossfireMpmc, FibreMpmc, Crossbeam, Flume],
    [Shared<Threads<PUSH, SINGLES>>]
);

#[rustfmt::skip]
lineup!(
    SingleConsumer,
    [Kanal, CrossfireAsyncMpsc, FibreAsyncMpsc, Tachyonix, Flume, Tokio],
    [Tasks<PUSH, SINGLES>, Tasks<PUSH, DRAINS>, Tasks<PUT, DRAINS>, TaskPingPong, WakeTask]
);

lineup!(
    SingleConsumer,
    [Kanal, CrossfireAsyncMpsc, Tachyonix, Tokio],
    [Tasks<PUSH, SINGLES, SkimmedRecord>]
);

lineup!(
    MultiConsumer,
    [Kanal, CrossfireAsyncMpmc, FibreAsyncMpmc, Flume],
    [Shared<Tasks<PUSH, SINGLES>>]
);

lineup!(Linked, [Kanal], [Shared<Threads<PUSH, SINGLES>>]);

impl Lineup<SingleConsumer> for Paced {
    #[inline(never)]
    #[rustfmt::skip]
    fn peers() -> Vec<(&'static str, Run)> {
        vec![
            ("crossbeam-channel recv", <Self as Job<RecvLoop<Crossbeam>>>::run),
            ("kanal recv", <Self as Job<RecvLoop<Kanal>>>::run),
            ("crossfire recv", <Self as Job<RecvLoop<CrossfireMpsc>>>::run),
            ("std + threshold", <Self as Job<Threshold<Std>>>::run),
            ("ArrayQueue + threshold", <Self as Job<Threshold<ArrayQueue>>>::run),
            ("Mutex + threshold", <Self as Job<Threshold<Swap>>>::run),
        ]
    }
}
