//! Starting a thread.

pub(crate) use loom::thread::yield_now;

/// A thread of the model's, which has no name.
pub(crate) struct Builder;

impl Builder {
    pub(crate) fn new() -> Self {
        Self
    }

    pub(crate) fn name(self, _: std::string::String) -> Self {
        self
    }

    pub(crate) fn spawn(self, work: impl FnOnce() + Send + 'static) -> std::io::Result<impl Sized> {
        // The default stack is too small for an unoptimized worker.
        (loom::thread::Builder::new().stack_size(1 << 16)).spawn(work)
    }
}
