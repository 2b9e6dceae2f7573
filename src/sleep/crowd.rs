//! Sleepers who are all woken together.

use super::line::Line;
use super::lock::{Due, Inheritable, News};

#[derive(Default)]
pub(crate) struct Crowd {
    pub(crate) line: Line<()>,
    /// Those with a lower number were here at the last event. One who joins while they are being woken
    /// is left asleep, or a waker that polls at once would be woken without end.
    due_below: u64,
}

impl Inheritable for Crowd {
    fn forget_inherited(&mut self) {
        self.line.forget_inherited();
    }
}

impl Crowd {
    /// A review in which every event wakes everyone. The woken leave the line.
    pub(crate) fn review(&mut self, news: News) -> Due {
        if news.events() > 0 {
            self.due_below = self.line.next_number();
        }
        let next = |crowd: &Self| {
            crowd
                .line
                .first()
                .filter(|&spot| crowd.line.number(spot) < crowd.due_below)
        };
        let waker = next(self).and_then(|spot| self.line.remove(spot));
        Due {
            waker,
            more: next(self).is_some(),
        }
    }
}
