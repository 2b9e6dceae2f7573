//! Whether a client's wire bytes are all in.

/// How many of the `rdkafka` clients behind one series have had no last reading.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Readings {
    /// They may still report.
    pub(crate) pending: usize,
    /// They have gone, or the wait for their last report timed out.
    pub(crate) missed: usize,
}
