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
    /// The line of each of those past [`FREE_DEPTH`].
    static LINES: [Cell<usize>; NOTES] = const { [const { Cell::new(0) }; NOTES] };
}

/// Whether the line of the next waker that this thread calls would be noted.
#[inline(always)]
pub(crate) fn is_deep() -> bool {
    DEPTH.get() >= FREE_DEPTH
}

/// Whether an outer call of this thread has noted `line`, and so will do its waking.
#[inline(always)]
pub(super) fn is_noted(line: usize) -> bool {
    #[cold]
    fn is_among_notes(line: usize, notes: usize) -> bool {
        LINES.with(|lines| lines.iter().take(notes).any(|noted| noted.get() == line))
    }

    let depth = DEPTH.get();
    depth > FREE_DEPTH && is_among_notes(line, depth - FREE_DEPTH)
}

/// Calls the waker of a sleeper in `line`. Returns whether it ran without a panic.
#[inline(always)]
pub(crate) fn wake(line: usize, waker: Waker) -> bool {
    let depth = DEPTH.replace(DEPTH.get() + 1);
    if (FREE_DEPTH..FREE_DEPTH + NOTES).contains(&depth) {
        LINES.with(|lines| lines[depth - FREE_DEPTH].set(line));
    }
    let ran = wake_contained(waker);
    DEPTH.set(DEPTH.get() - 1);
    ran
}
