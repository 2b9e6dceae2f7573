//! Keeping wakers that wake each other from overflowing the stack.
//!
//! A waker may drop or poll its task on the spot. That task then leaves its line, which wakes the next
//! sleeper, and so on, one call inside another, as deep as the line is long. So past a certain depth a
//! thread notes each line that it is waking. Its inner calls on those lines wake nobody, and the call
//! that made the note goes on along the line in a loop. A line is known here by its address.

use core::cell::Cell;
use std::task::Waker;

use super::waker::wake_contained;

/// How many wakers may run inside each other before their lines are noted.
const FREE_DEPTH: usize = 16;
/// How many lines a thread can note. Wakers on yet more lines nest without a limit.
const NOTES: usize = 16;

std::thread_local! {
    /// How many wakers this thread is inside.
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    /// How many of [`LINES`] are in use.
    static NOTED: Cell<usize> = const { Cell::new(0) };
    /// The lines of the wakers past [`FREE_DEPTH`], outermost first.
    static LINES: [Cell<usize>; NOTES] = const { [const { Cell::new(0) }; NOTES] };
}

/// Whether this thread is inside at least [`FREE_DEPTH`] wakers.
#[inline(always)]
pub(crate) fn is_deep() -> bool {
    DEPTH.get() >= FREE_DEPTH
}

/// Whether an outer call of this thread has noted `line`, and so will do its waking.
#[inline(always)]
pub(super) fn is_noted(line: usize) -> bool {
    #[cold]
    fn is_among_notes(line: usize) -> bool {
        LINES.with(|lines| lines[..NOTED.get()].iter().any(|note| note.get() == line))
    }

    NOTED.get() > 0 && is_among_notes(line)
}

/// Calls a waker and counts its depth, but notes no line. Returns whether it ran without a panic.
#[inline(always)]
pub(crate) fn wake(waker: Waker) -> bool {
    DEPTH.set(DEPTH.get() + 1);
    let ran = wake_contained(waker);
    DEPTH.set(DEPTH.get() - 1);
    ran
}

/// As [`wake`], for a sleeper in `line`.
#[inline(always)]
pub(super) fn wake_in_line(line: usize, waker: Waker) -> bool {
    #[cold]
    fn note_and_wake(line: usize, waker: Waker) -> bool {
        let noted = NOTED.get();
        if noted == NOTES {
            return wake(waker);
        }
        LINES.with(|lines| lines[noted].set(line));
        NOTED.set(noted + 1);
        let ran = wake(waker);
        NOTED.set(NOTED.get() - 1);
        ran
    }

    if is_deep() {
        return note_and_wake(line, waker);
    }
    wake(waker)
}
