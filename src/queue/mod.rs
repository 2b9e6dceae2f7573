//! What a user holds: the `WorkQueue` trait, the three queues, and the handles that only admit.

mod calls;
mod handle;
mod linked;
mod macros;
mod mpmc;
mod mpsc;
mod options;
mod producer;
pub(crate) mod sealed;
mod sender;
#[cfg(feature = "sink")]
mod sink;
#[cfg(feature = "stream")]
mod stream;
mod work_queue;

pub use linked::LinkedQueue;
pub use mpmc::MpmcQueue;
pub use mpsc::{MpscQueue, channel};
pub use options::Options;
pub use producer::Producer;
pub use sender::Sender;
#[cfg(feature = "sink")]
pub use sink::PutSink;
#[cfg(feature = "stream")]
pub use stream::TakeStream;
pub use work_queue::WorkQueue;
