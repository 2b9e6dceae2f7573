//! Pausing after a lost CAS.

use core::ops::Range;

use super::pause;

/// The first and the longest pause, in pause instructions.
const PAUSES: Range<u32> = 64..256;

/// Moving a cache line costs more than several CASes on it. So the loser of a race keeps away for long
/// enough that the winner gets through a run of items. It waits for nobody.
pub(crate) struct CasBackoff(u32);

impl CasBackoff {
    #[inline]
    pub(crate) fn new() -> Self {
        Self(PAUSES.start)
    }

    #[inline]
    pub(crate) fn pause(&mut self) {
        pause(self.0);
        self.0 = PAUSES.end.min(2 * self.0);
    }
}
