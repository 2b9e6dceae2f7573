//! Pausing after a lost CAS.

use super::pause;

/// In pause instructions.
const LONG: u32 = 64;
const LONGEST: u32 = 256;

/// Moving a cache line costs more than several CASes on it. So the loser of a race keeps away for long enough
/// that the winner gets through a run of items. It waits for nobody.
pub(crate) struct CasBackoff(u32);

impl CasBackoff {
    /// A producer is the application's thread, and two of those meet by chance. So its first loss costs it next
    /// to nothing: a long pause there makes the 99th percentile of a put ten times as long.
    #[inline]
    pub(crate) fn for_producer() -> Self {
        Self(1)
    }

    #[inline]
    pub(crate) fn for_consumer() -> Self {
        Self(LONG)
    }

    #[inline]
    pub(crate) fn pause(&mut self) {
        pause(self.0);
        self.0 = (2 * self.0).clamp(LONG, LONGEST);
    }
}
