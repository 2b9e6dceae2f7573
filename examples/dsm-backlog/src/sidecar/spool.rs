//! What a sidecar has taken and not yet sent, kept in two files for its successor.
//!
//! ```text
//! NAME.saved:  version (u8) | Saved, as msgpack | hash of all before it (u64)
//! NAME.taken:  socket messages (u64) | drains (u64)                     little-endian
//! ```
//!
//! `taken` is raised as data is taken, and `saved` says how much of that it covers. The difference
//! is what a crash lost. Nothing is synced: like shared memory, they outlive a process, not a boot.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde::{Deserialize, Serialize};

use super::parcel::Parcel;
use super::payload::{Batch, Payload};
use super::{Problem, Report, StartError};
use crate::service::Service;
use crate::table::key::hash;
use crate::{DropReason, Name};

/// Covers both files. Any change to them, or to the fields of `Payload`, needs a new one.
const VERSION: u8 = 1;

/// The words of the `taken` file. One thread writes each.
#[derive(Clone, Copy)]
pub(super) enum Source {
    Socket,
    Tables,
}

#[derive(Default, Serialize, Deserialize)]
struct Saved<S, P> {
    covers: [u64; 2],
    /// By position: the drops that have not been announced.
    drops: Vec<u64>,
    /// Each with its service, and whether a request may have been made.
    payloads: Vec<([S; 3], P, bool)>,
}

#[derive(Debug)]
pub(super) struct Spool {
    path: PathBuf,
    taken_file: File,
    // Relaxed: they publish nothing.
    taken: [AtomicU64; 2],
    /// The socket messages that earlier sidecars took.
    inherited: u64,
    report: Arc<Report>,
}

impl Spool {
    /// Also returns what a crashed sidecar saved, and counts what it did not. Needs the name's lock.
    pub(super) fn open(
        name: &Name,
        report: Arc<Report>,
    ) -> Result<(Self, Vec<Arc<Parcel>>), StartError> {
        let path = name.lock_file().with_extension("saved");
        let taken_path = path.with_extension("taken");
        let taken_file = private_file(&taken_path, false).map_err(|error| StartError::File {
            path: taken_path,
            error,
        })?;
        let saved = read(&path).unwrap_or_else(|error| {
            report.dropped(DropReason::BadSegment, 1);
            report.problem(Problem::BadSpool(error));
            Saved::default()
        });
        let mut taken = saved.covers;
        for (index, taken) in taken.iter_mut().enumerate() {
            let mut word = [0; 8];
            if (taken_file.read_exact_at(&mut word, 8 * index as u64)).is_ok() {
                *taken = u64::from_le_bytes(word).max(*taken);
            }
        }
        report.dropped(DropReason::Crashed, taken[0] - saved.covers[0]);
        report.dropped(DropReason::BadSegment, taken[1] - saved.covers[1]);
        for (&reason, count) in DropReason::ALL.iter().zip(saved.drops) {
            report.dropped(reason, count);
        }
        let parcels = saved.payloads.into_iter().map(|(parts, payload, tried)| {
            let parcel = Parcel::new(Service::default().or(&parts.map(Arc::from)), payload);
            if tried {
                parcel.doubt();
            }
            parcel
        });
        let spool = Self {
            path,
            taken_file,
            taken: taken.map(AtomicU64::new),
            inherited: taken[0],
            report,
        };
        Ok((spool, parcels.collect()))
    }

    pub(super) fn note_taken(&self, source: Source, count: u64) {
        let total = (self.taken[source as usize].fetch_add(count, Relaxed)).wrapping_add(count);
        let written = (self.taken_file).write_all_at(&total.to_le_bytes(), 8 * source as u64);
        self.report_failure(written);
    }

    /// Replaces what is saved. The two hold every drain so far, and `messages` from the socket.
    pub(super) fn save(&self, messages: u64, parcels: &[Arc<Parcel>], pending: &Batch) {
        let parcels = (parcels.iter()).map(|it| (it.service.parts(), &it.payload, true));
        let pending = (pending.iter()).map(|(service, payload)| (service.parts(), payload, false));
        let drains = self.taken[Source::Tables as usize].load(Relaxed);
        let saved = Saved {
            covers: [self.inherited.wrapping_add(messages), drains],
            drops: (self.report.unannounced().iter().map(|(_, count)| count)).collect(),
            payloads: parcels.chain(pending).collect(),
        };
        let mut bytes = vec![VERSION];
        rmp_serde::encode::write_named(&mut bytes, &saved).expect("every field is plain data");
        bytes.extend(hash(&bytes).to_le_bytes());
        let draft = self.path.with_extension("draft");
        let written = private_file(&draft, true).and_then(|mut file| file.write_all(&bytes));
        self.report_failure(written.and_then(|()| fs::rename(draft, &self.path)));
    }

    /// For when everything has been sent or counted.
    pub(super) fn remove(&self) {
        // `taken` first: alone, it would read as a loss.
        for extension in ["taken", "saved", "draft"] {
            let _ = fs::remove_file(self.path.with_extension(extension));
        }
    }

    fn report_failure(&self, result: io::Result<()>) {
        if let Err(error) = result {
            self.report.problem(Problem::NoSpool(error));
        }
    }
}

fn private_file(path: &Path, truncate: bool) -> io::Result<File> {
    let mut options = File::options();
    options.read(true).write(true).mode(0o600);
    options.create(true).truncate(truncate).open(path)
}

fn read(path: &Path) -> io::Result<Saved<String, Payload>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Saved::default()),
        bytes => bytes?,
    };
    match bytes.split_last_chunk() {
        Some((all @ [VERSION, body @ ..], sum)) if hash(all) == u64::from_le_bytes(*sum) => {
            rmp_serde::from_slice(body).map_err(io::Error::other)
        }
        _ => Err(io::Error::other("it is damaged, or of another version")),
    }
}
