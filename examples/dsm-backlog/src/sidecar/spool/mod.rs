//! What a sidecar has taken and not yet sent, kept in two files for its successor.
//!
//! The tally is raised as data is taken, and the saved file says how much of that it covers. Nothing
//! is synced: like shared memory, they outlive a process, not a boot.

mod saved;
mod tally;

use std::fs::{self, File};
use std::io::{self, Write};
use std::mem;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use self::saved::Saved;
use self::tally::Tally;
use super::parcel::Parcel;
use super::payload::Batch;
use super::report::lock;
use super::{Problem, Report, StartError};
use crate::service::Service;
use crate::{DropCounts, DropReason, Name, name, stored};

/// The tally's counts.
#[derive(Clone, Copy)]
pub(super) enum Source {
    Socket,
    Tables,
}

/// What the collector last gave to be saved.
#[derive(Debug)]
struct Snapshot {
    covers: [u64; 2],
    queued: Vec<Arc<Parcel>>,
    pending: Vec<Arc<Parcel>>,
    /// Whether the file has all of its data, though it may also have some that was since sent.
    on_disk: bool,
}

#[derive(Debug)]
pub(super) struct Spool {
    path: PathBuf,
    tally: Mutex<Tally>,
    /// `None` before the first save, and once closed. Locked before the tally.
    snapshot: Mutex<Option<Snapshot>>,
    /// The socket messages that earlier sidecars took.
    inherited: u64,
    report: Arc<Report>,
}

impl Spool {
    /// Also returns what the last sidecar saved, and counts what it did not. Needs the name's lock.
    pub(super) fn open(
        name: &Name,
        report: Arc<Report>,
    ) -> Result<(Self, Vec<Arc<Parcel>>), StartError> {
        let path = name.lock_file().with_extension("saved");
        let tally_path = path.with_extension("taken");
        let saved = match saved::read(&path) {
            Ok(saved) => saved,
            Err(error) => {
                let kept = set_aside(&path)?;
                let cause = format!("{error}. It is kept as {}", kept.display());
                report.dropped(DropReason::BadSegment, 1);
                report.problem(Problem::BadSpool(io::Error::new(error.kind(), cause)));
                None
            }
        };
        let taken = Tally::read(&tally_path);
        let unsaved = match (&saved, taken) {
            (None, None) => Some(0),
            (Some(saved), Some([messages, drains])) if drains == saved.covers[1] => {
                messages.checked_sub(saved.covers[0])
            }
            // Any of what it saved, and of what it did not, may have been sent after a later drain.
            _ => None,
        };
        let saved = saved.unwrap_or_default();
        // Taking over counts as a drain, so the file is stale until it is saved again.
        let inherited = taken.map_or(saved.covers[0], |taken| taken[0]);
        let counts = [inherited, saved.covers[1].wrapping_add(1)];
        let mut tally = Tally::open(&tally_path, counts).map_err(|error| StartError::File {
            path: tally_path,
            error,
        })?;
        // A failure is told by the save that follows.
        let _ = tally.write();
        match unsaved {
            Some(count) => report.dropped(DropReason::Crashed, count),
            None => {
                report.dropped(DropReason::BadSegment, 1);
                report.problem(Problem::StaleSpool);
            }
        }
        (report.stats().drops).merge(&DropCounts::from_positions(&saved.drops));
        let parcels = saved.payloads.into_iter().map(|(parts, payload, sends)| {
            let service = Service::default().or(&parts.map(Arc::from));
            Parcel::new(service, payload, sends.max(unsaved.is_none().into()))
        });
        let spool = Self {
            path,
            tally: Mutex::new(tally),
            snapshot: Mutex::default(),
            inherited,
            report,
        };
        Ok((spool, parcels.collect()))
    }

    pub(super) fn note_taken(&self, source: Source) {
        let mut tally = lock(&self.tally);
        tally.counts[source as usize] = tally.counts[source as usize].wrapping_add(1);
        // A failure brings on a save, which tells of it.
        let _ = tally.write();
    }

    /// Replaces what is saved. The two hold every drain so far, and `messages` from the socket.
    pub(super) fn save(&self, messages: u64, queued: &[Arc<Parcel>], pending: Batch) {
        let drains = lock(&self.tally).counts[Source::Tables as usize];
        let pending = (pending.into_iter()).map(|(service, it)| Parcel::new(service, it, 0));
        *lock(&self.snapshot) = Some(Snapshot {
            covers: [self.inherited.wrapping_add(messages), drains],
            queued: queued.to_vec(),
            pending: pending.collect(),
            on_disk: false,
        });
        self.update();
    }

    /// Saves the same parcels as they are now.
    pub(super) fn update(&self) {
        if let Some(snapshot) = &mut *lock(&self.snapshot) {
            // A queued parcel's first request is made without another save.
            let queued = snapshot.queued.iter().filter(|it| !it.is_settled());
            let queued = queued.map(|it| (&**it, it.sends().max(1)));
            let pending = snapshot.pending.iter().map(|it| (&**it, 0));
            snapshot.on_disk |= self.write(snapshot.covers, queued.chain(pending));
        }
    }

    /// Whether the last save worked, and both files are still there.
    pub(super) fn is_current(&self) -> bool {
        lock(&self.snapshot).as_ref().is_some_and(|it| it.on_disk)
            && lock(&self.tally).is_current()
            && self.path.exists()
    }

    /// Saves and counts whatever is unsent. With nothing to pass on, removes the files.
    pub(super) fn close(&self) {
        let Some(snapshot) = lock(&self.snapshot).take() else {
            return;
        };
        let parcels = snapshot.queued.iter().chain(&snapshot.pending);
        let left = Vec::from_iter(parcels.filter(|it| self.report.claim(it)));
        if left.is_empty() && lock(&self.tally).counts == snapshot.covers {
            return self.remove();
        }
        let kept = self.write(snapshot.covers, left.iter().map(|it| (&***it, it.sends())))
            || snapshot.on_disk && self.path.exists();
        (left.iter()).for_each(|parcel| self.report.left_at_stop(parcel, kept));
    }

    pub(super) fn remove(&self) {
        for extension in ["saved", "taken", "draft"] {
            let _ = fs::remove_file(self.path.with_extension(extension));
        }
    }

    fn write<'a>(&self, covers: [u64; 2], parcels: impl Iterator<Item = (&'a Parcel, u8)>) -> bool {
        let payloads = parcels.map(|(it, sends)| (it.service.parts(), &it.payload, sends));
        let saved = Saved {
            covers,
            drops: self.report.unannounced().positions().to_vec(),
            payloads: payloads.collect(),
        };
        let draft = self.path.with_extension("draft");
        let written = name::create_directory()
            .and_then(|()| private_file(&draft, true))
            .and_then(|mut file| file.write_all(&stored::wrap(saved::VERSION, &saved)))
            .and_then(|()| fs::rename(&draft, &self.path))
            .inspect_err(|_| drop(fs::remove_file(&draft)));
        let on_disk = written.is_ok();
        match written.and_then(|()| lock(&self.tally).repair()) {
            Ok(()) => {
                let kind = mem::discriminant(&Problem::NoSpool(io::ErrorKind::Other.into()));
                self.report.is_over(kind);
            }
            Err(error) => {
                let cause = format!("{}: {error}", self.path.display());
                (self.report).problem(Problem::NoSpool(io::Error::new(error.kind(), cause)));
            }
        }
        on_disk
    }
}

fn private_file(path: &Path, truncate: bool) -> io::Result<File> {
    let mut options = File::options();
    options.write(true).mode(0o600);
    options.create(true).truncate(truncate).open(path)
}

/// Gives both files the first free number, and returns the saved one's new path.
fn set_aside(path: &Path) -> Result<PathBuf, StartError> {
    let numbered = |kind, number| path.with_extension(format!("{kind}-{number}"));
    let mut number = 1_u64;
    while numbered("saved", number).symlink_metadata().is_ok() {
        number += 1;
    }
    let _ = fs::rename(path.with_extension("taken"), numbered("taken", number));
    let kept = numbered("saved", number);
    match fs::rename(path, &kept) {
        Ok(()) => Ok(kept),
        Err(error) => Err(StartError::File { path: kept, error }),
    }
}
