//! How a writer follows tables that the sidecar creates, replaces and retires under it.
//!
//! The sidecar fills in a segment, then publishes it by its owner word. To drain one, it clears
//! that word and seals every cell. Only then, from what it sealed, does it decide whether there is
//! a successor. So a write that succeeds is in that drain, even if the tables looked idle when the
//! drain began.
//!
//! A writer that finds its segment unserved or sealed looks for a successor once. If there is none
//! it uses the socket, and that message is also what makes the sidecar create the tables again.

use super::Miss;

/// Whether `write` succeeded, on the `open` segment or on the one that `reopen` finds.
#[inline]
pub(crate) fn write<S>(
    open: &mut Option<S>,
    is_served: impl Fn(&S) -> bool,
    mut reopen: impl FnMut() -> Option<S>,
    mut write: impl FnMut(&S) -> Result<(), Miss>,
) -> bool {
    let mut reopened = false;
    loop {
        if let Some(segment) = open.as_ref().filter(|open| is_served(open)) {
            match write(segment) {
                Ok(()) => return true,
                Err(Miss::Full) => return false,
                Err(Miss::Sealed) => {}
            }
        }
        if reopened {
            return false;
        }
        *open = reopen();
        reopened = true;
    }
}
