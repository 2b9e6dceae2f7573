//! Moves datagrams from the fallback socket into the inbox, and keeps that socket reachable.

use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, mem, thread};

use permitq::Sender;

use super::spool::{Source, Spool};
use super::{NameLock, Problem, Report, StartError, StopSignal};
use crate::frame::{self, Message};
use crate::{DropReason, Name, name};

/// How long an idle listener takes to notice a request to stop, or the removal of its files.
const POLL: Duration = Duration::from_millis(50);

pub(super) struct Listener {
    socket: UnixDatagram,
    path: PathBuf,
    /// The file that binding created.
    file: fs::Metadata,
    lock: Arc<NameLock>,
    inbox: Sender<Message>,
    spool: Arc<Spool>,
    report: Arc<Report>,
}

impl Listener {
    pub(super) fn bind(
        name: &Name,
        lock: Arc<NameLock>,
        inbox: Sender<Message>,
        spool: Arc<Spool>,
        report: Arc<Report>,
    ) -> Result<Self, StartError> {
        let path = name.socket();
        let (socket, file) = bind(&path)?;
        Ok(Self {
            socket,
            path,
            file,
            lock,
            inbox,
            spool,
            report,
        })
    }

    pub(super) fn run(mut self, stop: &StopSignal) {
        // One byte more than any frame, so that a longer datagram shows as too long, not as cut.
        let mut buffer = [0; frame::MAX_LEN + 1];
        let mut checked = Instant::now();
        while stop.get().is_none() && !self.inbox.is_closed() {
            if checked.elapsed() >= POLL {
                checked = Instant::now();
                if let Err(error) = self.restore(&mut buffer) {
                    self.report.problem(Problem::NotRestored(error));
                }
            }
            if let Err(error) = self.receive(&self.socket, &mut buffer) {
                self.report.problem(Problem::Socket(error));
                thread::sleep(POLL);
            }
        }
        self.receive_the_rest(&self.socket, &mut buffer);
    }

    /// Puts back what a cleaner of `/tmp` has removed. The lock comes first: it creates the folder.
    fn restore(&mut self, buffer: &mut [u8]) -> Result<(), StartError> {
        if let Some(path) = self.lock.restore()? {
            self.report.tell(&Problem::Restored(path));
        }
        if !name::is_at(&self.path, Some(&self.file)) {
            let (socket, file) = bind(&self.path)?;
            self.file = file;
            // Workers that are connected to the old one find it broken, and connect again.
            let old = mem::replace(&mut self.socket, socket);
            self.receive_the_rest(&old, buffer);
            self.report.tell(&Problem::Restored(self.path.clone()));
        }
        Ok(())
    }

    /// Makes further sends fail, then reads every datagram whose send succeeded.
    fn receive_the_rest(&self, socket: &UnixDatagram, buffer: &mut [u8]) {
        let read = socket.set_nonblocking(true).and_then(|()| {
            // Other systems discard what is queued on shutdown.
            if cfg!(target_os = "linux") {
                socket.shutdown(Shutdown::Read)?;
            }
            while self.receive(socket, buffer)? {}
            Ok(())
        });
        if let Err(error) = read {
            self.report.problem(Problem::Socket(error));
        }
    }

    /// Whether there was a datagram.
    fn receive(&self, socket: &UnixDatagram, buffer: &mut [u8]) -> io::Result<bool> {
        let len = loop {
            match socket.recv(buffer) {
                Ok(len) => break len,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
                Err(error) => return Err(error),
            }
        };
        match Message::read(&buffer[..len]) {
            // While the inbox is full this waits, the socket fills, and workers are told so.
            Ok(message) => {
                self.spool.note_taken(Source::Socket);
                if self.inbox.push(message).is_err() {
                    self.report.dropped(DropReason::Undelivered, 1);
                }
            }
            Err(error) => {
                self.report.dropped(DropReason::BadFrame, 1);
                self.report.problem(Problem::Frame(error));
            }
        }
        Ok(true)
    }
}

fn bind(path: &Path) -> Result<(UnixDatagram, fs::Metadata), StartError> {
    // We hold the name's lock, so a socket here is a dead sidecar's.
    let _ = fs::remove_file(path);
    let bound = UnixDatagram::bind(path).and_then(|socket| {
        socket.set_read_timeout(Some(POLL))?;
        Ok((socket, fs::symlink_metadata(path)?))
    });
    bound.map_err(|error| StartError::File {
        path: path.to_owned(),
        error,
    })
}

impl Drop for Listener {
    fn drop(&mut self) {
        if name::is_at(&self.path, Some(&self.file)) {
            let _ = fs::remove_file(&self.path);
        }
    }
}
