//! The meter of a queue with a byte budget, statistics or both.

#[cfg(feature = "stats")]
use super::Event;
use super::{Budget, Meter};
#[cfg(feature = "stats")]
use crate::meter::stats::{Recorder, Sample};

pub(crate) struct Metered<T> {
    pub(crate) budget: Option<Budget<T>>,
    #[cfg(feature = "stats")]
    pub(crate) recorder: Option<Recorder>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Tag {
    bytes: usize,
    /// For a timed item: when its place was granted, and later when it was stored.
    #[cfg(feature = "stats")]
    sample: Option<Sample>,
}

impl<T> Metered<T> {
    /// `None` if there is nothing to measure.
    pub(crate) fn if_active(self) -> Option<Self> {
        #[cfg(feature = "stats")]
        if self.recorder.is_some() {
            return Some(self);
        }
        self.budget.is_some().then_some(self)
    }

    #[cfg(feature = "stats")]
    #[inline]
    fn sampled(&self, tag: Tag) -> Option<(Sample, &Recorder)> {
        tag.sample.zip(self.recorder.as_ref())
    }
}

impl<T> Meter<T> for Metered<T> {
    const ACTIVE: bool = true;
    type Tag = Tag;

    #[inline]
    fn budget(&self) -> Option<&Budget<T>> {
        self.budget.as_ref()
    }

    #[inline(always)]
    fn open(&self, charged: usize) -> Tag {
        Tag {
            bytes: charged,
            #[cfg(feature = "stats")]
            sample: self.recorder.as_ref().and_then(Recorder::sample),
        }
    }

    #[inline]
    fn charged(tag: Tag) -> usize {
        tag.bytes
    }

    #[inline]
    fn recharged(mut tag: Tag, bytes: usize) -> Tag {
        tag.bytes = bytes;
        tag
    }

    #[inline(always)]
    fn settle(&self, opened: Tag, size: usize) -> Tag {
        Tag {
            bytes: self
                .budget()
                .map_or(0, |budget| budget.settle(opened.bytes, size)),
            #[cfg(feature = "stats")]
            sample: self.sampled(opened).map(|(_, recorder)| recorder.now()),
        }
    }

    #[inline(always)]
    fn release(&self, tag: Tag) {
        if let Some(budget) = self.budget() {
            budget.release(tag.bytes);
        }
    }

    #[inline(always)]
    fn deliver(&self, _items: usize, bytes: usize) {
        if let Some(budget) = self.budget() {
            budget.release(bytes);
        }
        #[cfg(feature = "stats")]
        if let Some(recorder) = self.recorder.as_ref().filter(|_| _items > 0) {
            recorder.count_many(Event::Processed, _items as u64);
        }
    }

    #[cfg(feature = "stats")]
    #[inline]
    fn is_timed(&self) -> bool {
        self.recorder.as_ref().is_some_and(Recorder::is_timed)
    }

    #[cfg(feature = "stats")]
    #[inline(always)]
    fn admitted(&self, opened: Tag, pending: impl FnOnce() -> usize) {
        self.count(Event::Admitted);
        if let Some((granted, recorder)) = self.sampled(opened) {
            recorder.enqueued(
                granted,
                pending(),
                self.budget().map(|budget| budget.used()),
            );
        }
    }

    #[cfg(feature = "stats")]
    #[inline(always)]
    fn dequeued(&self, tag: Tag) {
        if let Some((stored, recorder)) = self.sampled(tag) {
            recorder.dequeued(stored);
        }
    }

    #[cfg(feature = "stats")]
    #[inline(always)]
    fn timed<R>(&self, tag: Tag, work: impl FnOnce() -> R) -> R {
        let started = self
            .sampled(tag)
            .map(|(_, recorder)| (recorder.now(), recorder));
        let result = work();
        if let Some((started, recorder)) = started {
            recorder.processed(started);
        }
        result
    }

    #[cfg(feature = "stats")]
    #[inline(always)]
    fn count(&self, event: Event) {
        if let Some(recorder) = &self.recorder {
            recorder.count(event);
        }
    }
}
