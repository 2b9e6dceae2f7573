//! The work that is timed.

pub mod immediate;
pub mod paced;
pub mod refusal;
pub mod rival;
pub mod waiting;

/// How a producer admits: the values of a `FORM` parameter.
pub mod form {
    /// A built item.
    pub const PUSH: u8 = 0;
    /// A closure that builds the item.
    pub const PUT: u8 = 1;
    /// Up to 32 items at once.
    pub const BATCHES: u8 = 2;
}

/// How a consumer removes items: the values of a `TAKE` parameter.
pub mod take {
    pub const SINGLES: u8 = 0;
    pub const DRAINS: u8 = 1;
}

/// Each of a job's consumers gets one of the returned handles.
type Share<Rx> = fn(Rx, u64) -> Vec<Rx>;

fn sole<Rx>(rx: Rx, consumers: u64) -> Vec<Rx> {
    assert_eq!(consumers, 1, "several consumers need the job in `Shared`");
    vec![rx]
}

fn clones<Rx: Clone>(rx: Rx, consumers: u64) -> Vec<Rx> {
    vec![rx; consumers as usize]
}

/// Job `J` with several consumers.
pub struct Shared<J>(J);
