//! What a user holds: the `WorkQueue` trait, the three queues, and the handles that only admit.

mod calls;
mod linked;
mod macros;
mod mpmc;
mod mpsc;
mod options;
mod producer;
pub(crate) mod sealed;
mod sender;
mod work_queue;

pub use linked::LinkedQueue;
pub use mpmc::MpmcQueue;
pub use mpsc::MpscQueue;
pub use options::Options;
pub use producer::Producer;
pub use sender::Sender;
pub use work_queue::WorkQueue;
