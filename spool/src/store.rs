//! The files: format 1.
//!
//! A folder holds `lock`, whose bytes mean nothing, and `records-1.redb`, whose number is the format's. That is a redb
//! database with one table, `groups`. Its keys ascend in the order of writing. Each value is a **group** of records
//! that were written together, each with the index that it had then. So one that has been deleted leaves nothing.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{PoisonError, RwLock, RwLockWriteGuard};

use redb::backends::FileBackend;
use redb::{
    BackendError, Builder, Database, ReadableDatabase, ReadableTable, StorageBackend, Table,
    TableDefinition,
};

use crate::error::{Cause, Error};

const FILE: &str = "records-1.redb";
const GROUPS: TableDefinition<u64, Group<'_>> = TableDefinition::new("groups");
/// redb rounds a large value up to a power of two, so a group stays just under one.
const GROUP_BYTES: usize = 65_000;
const CACHE_BYTES: usize = 2 << 20;
/// Deleting needs room too. So `lock` takes this much before each append, and gives it up after any failure.
const RESERVE_BYTES: u64 = 1 << 20;

type Group<'a> = Vec<(u16, &'a [u8])>;

/// A record's group, and its index there.
pub(crate) type Location = (u64, u16);

#[derive(Clone, Copy, Default)]
pub(crate) struct Contents {
    pub(crate) records: u64,
    pub(crate) bytes: u64,
    /// The key of the next group.
    pub(crate) end: u64,
}

pub(crate) struct Store {
    path: PathBuf,
    /// `None` after a failure, from which redb recovers only by opening the file again.
    database: RwLock<Option<Database>>,
    /// redb's own lock has a gap at each of those times.
    lock: File,
}

impl Store {
    pub(crate) fn open(folder: &Path) -> Result<(Self, Contents), Error> {
        let lock = lock(folder).map_err(|cause| cause.at(folder))?;
        let store = Self {
            path: folder.join(FILE),
            database: RwLock::default(),
            lock,
        };
        create_if_new(folder, &store.path).map_err(|cause| cause.at(folder))?;
        let open = || {
            let contents = inspect(&store.path)?;
            *store.exclusively() = Some(builder().open(&store.path)?);
            Ok(contents)
        };
        let contents = store.guard(open)?;
        Ok((store, contents))
    }

    /// Writes `records` from the key `end` on, and syncs them. Returns the new end. A write that failed may have
    /// landed, so repeating it must do no harm.
    pub(crate) fn append<'a>(
        &self,
        mut end: u64,
        records: impl Iterator<Item = &'a [u8]>,
    ) -> Result<u64, Error> {
        let mut records = records.peekable();
        self.with_database(|_| {
            let missing = RESERVE_BYTES.saturating_sub((&self.lock).seek(SeekFrom::End(0))?);
            Ok(io::copy(&mut io::repeat(0).take(missing), &mut &self.lock)?)
        })?;
        self.write(|table| {
            while let Some(first) = records.next() {
                // Each has an index and a length too.
                let size = |record: &[u8]| record.len() + 5;
                let (mut group, mut bytes) = (vec![(0, first)], size(first));
                while let Some(record) = records.next_if(|it| bytes + size(it) <= GROUP_BYTES) {
                    bytes += size(record);
                    group.push((group.len() as u16, record));
                }
                table.insert(end, group)?;
                end += 1;
            }
            Ok(end)
        })
    }

    /// The records of the first group in `keys`. None if there is no such group.
    pub(crate) fn read(&self, keys: Range<u64>) -> Result<Vec<(Location, Vec<u8>)>, Error> {
        self.with_database(|database| {
            let table = database.begin_read()?.open_table(GROUPS)?;
            let Some((key, group)) = table.range(keys)?.next().transpose()? else {
                return Ok(Vec::new());
            };
            let copy = |(index, record): (_, &[u8])| ((key.value(), index), record.to_vec());
            Ok(group.value().into_iter().map(copy).collect())
        })
    }

    /// `locations` are sorted. This too may be repeated.
    pub(crate) fn delete(&self, locations: &[Location]) -> Result<(), Error> {
        self.write(|table| {
            for deleted in locations.chunk_by(|a, b| a.0 == b.0) {
                let key = deleted[0].0;
                let Some(old) = table.remove(key)? else {
                    continue;
                };
                let mut rest = old.value();
                rest.retain(|&(index, _)| deleted.binary_search(&(key, index)).is_err());
                let rest = Vec::from_iter(rest.into_iter().map(|(index, it)| (index, it.to_vec())));
                drop(old);
                if !rest.is_empty() {
                    table.insert(key, Group::from_iter(rest.iter().map(|it| (it.0, &*it.1))))?;
                }
            }
            Ok(())
        })
    }

    fn write<R>(
        &self,
        change: impl FnOnce(&mut Table<'_, u64, Group<'static>>) -> Result<R, redb::Error>,
    ) -> Result<R, Error> {
        self.with_database(|database| {
            let mut transaction = database.begin_write()?;
            // Otherwise damage to the last commit before a crash looks like a torn write, and is silently undone.
            transaction.set_two_phase_commit(true);
            let result = change(&mut transaction.open_table(GROUPS)?)?;
            transaction.commit()?;
            Ok(result)
        })
    }

    fn with_database<R>(
        &self,
        call: impl FnOnce(&Database) -> Result<R, redb::Error>,
    ) -> Result<R, Error> {
        self.guard(|| {
            loop {
                if let Some(database) =
                    &*self.database.read().unwrap_or_else(PoisonError::into_inner)
                {
                    return call(database);
                }
                if let vacant @ None = &mut *self.exclusively() {
                    let database = builder()
                        .set_check_integrity_on_open(true)
                        .open(&self.path)?;
                    // What the last commit deleted is free only after another, which must need next to no room.
                    database.begin_write()?.commit()?;
                    *vacant = Some(database);
                }
            }
        })
        .inspect_err(|_| drop(self.lock.set_len(0)))
    }

    fn guard<R>(&self, call: impl FnOnce() -> Result<R, redb::Error>) -> Result<R, Error> {
        // redb may panic on a page that was damaged after it was checked.
        let damaged = |_| Err(redb::Error::Corrupted("a page cannot be read".into()));
        let result = catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(damaged);
        result.map_err(|error| {
            *self.exclusively() = None;
            Cause::from(error).at(&self.path)
        })
    }

    fn exclusively(&self) -> RwLockWriteGuard<'_, Option<Database>> {
        self.database
            .write()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.database = RwLock::default();
        // Closing the file would leave it locked for as long as a forked child has a copy.
        let _ = self.lock.unlock();
    }
}

fn builder() -> Builder {
    let mut builder = Database::builder();
    builder.set_cache_size(CACHE_BYTES);
    builder
}

/// Checks and counts the whole store, and changes nothing.
fn inspect(path: &Path) -> Result<Contents, redb::Error> {
    let file = DryRun(FileBackend::new(File::open(path)?));
    let database = builder()
        .set_check_integrity_on_open(true)
        .create_with_backend(file)?;
    let mut contents = Contents::default();
    for entry in database.begin_read()?.open_table(GROUPS)?.iter()? {
        let (key, group) = entry?;
        contents.end = key.value() + 1;
        for (_, record) in group.value() {
            contents.records += 1;
            contents.bytes += record.len() as u64;
        }
    }
    Ok(contents)
}

/// A file that only pretends to take a new header. After a crash redb writes one before it has checked the rest, and
/// its read-only open refuses such a file.
#[derive(Debug)]
struct DryRun(FileBackend);

impl StorageBackend for DryRun {
    fn len(&self) -> Result<u64, BackendError> {
        self.0.len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        self.0.read(offset, out)
    }

    fn set_len(&self, _: u64) -> Result<(), BackendError> {
        Err(io::Error::from(io::ErrorKind::UnexpectedEof).into())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(())
    }

    fn write(&self, offset: u64, _: &[u8]) -> Result<(), BackendError> {
        match offset {
            0 => Ok(()),
            _ => Err(io::Error::from(io::ErrorKind::InvalidData).into()),
        }
    }
}

fn lock(folder: &Path) -> Result<File, Cause> {
    if folder.exists() && !folder.is_dir() {
        return Err(io::Error::from(io::ErrorKind::NotADirectory).into());
    }
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    builder.mode(0o700);
    builder.recursive(true).create(folder)?;
    let lock = open_privately(&folder.join("lock"))?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => Err(Cause::InUse),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

fn create_if_new(folder: &Path, path: &Path) -> Result<(), Cause> {
    for entry in fs::read_dir(folder)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        let format = name
            .strip_prefix("records-")
            .and_then(|it| it.strip_suffix(".redb"));
        if let Some(format @ 2..) = format.and_then(|it| it.parse().ok()) {
            return Err(Cause::LaterFormat(format));
        }
    }
    if path.try_exists()? {
        return Ok(());
    }
    // It gets its name once it is whole, so a store that is cut short is a damaged one.
    let draft = path.with_extension("new");
    open_privately(&draft)?.set_len(0)?;
    let create = || -> Result<(), redb::Error> {
        let database = Database::create(&draft)?;
        let transaction = database.begin_write()?;
        transaction.open_table(GROUPS)?;
        transaction.commit()?;
        Ok(database.close()?)
    };
    create()?;
    fs::rename(draft, path)?;
    // The new names must outlast a power cut too. Only Unix can sync a folder.
    if cfg!(unix) {
        File::open(folder)?.sync_all()?;
        // Those that this process may not read, it has not made either.
        let parents = folder
            .ancestors()
            .skip(1)
            .filter_map(|it| File::open(it).ok());
        parents.for_each(|parent| drop(parent.sync_all()));
    }
    Ok(())
}

fn open_privately(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    options.mode(0o600);
    options.write(true).create(true).truncate(false).open(path)
}
