//! Moves datagrams from the fallback socket into the inbox.

use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::os::unix::net::UnixDatagram;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, thread};

use permitq::Sender;

use super::spool::{Source, Spool};
use super::{Problem, Report, StartError, StopSignal};
use crate::frame::{self, Message};
use crate::{DropReason, Name};

/// How long an idle listener takes to notice a request to stop.
const POLL: Duration = Duration::from_millis(50);

pub(super) struct Listener {
    socket: UnixDatagram,
    path: PathBuf,
    inbox: Sender<Message>,
    spool: Arc<Spool>,
    report: Arc<Report>,
}

impl Listener {
    pub(super) fn bind(
        name: &Name,
        inbox: Sender<Message>,
        spool: Arc<Spool>,
        report: Arc<Report>,
    ) -> Result<Self, StartError> {
        let path = name.socket();
        // We hold the name's lock, so a socket here is a dead sidecar's.
        let _ = fs::remove_file(&path);
        let bound = UnixDatagram::bind(&path)
            .and_then(|socket| socket.set_read_timeout(Some(POLL)).map(|()| socket));
        match bound {
            Ok(socket) => Ok(Self {
                socket,
                path,
                inbox,
                spool,
                report,
            }),
            Err(error) => Err(StartError::File { path, error }),
        }
    }

    pub(super) fn run(self, stop: &StopSignal) {
        // One byte more than any frame, so that a longer datagram shows as too long, not as cut.
        let mut buffer = [0; frame::MAX_LEN + 1];
        while stop.get().is_none() && !self.inbox.is_closed() {
            if let Err(error) = self.receive(&mut buffer) {
                self.report.problem(Problem::Socket(error));
                thread::sleep(POLL);
            }
        }
        if let Err(error) = self.receive_the_rest(&mut buffer) {
            self.report.problem(Problem::Socket(error));
        }
    }

    /// Makes further sends fail, then reads every datagram whose send succeeded.
    fn receive_the_rest(&self, buffer: &mut [u8]) -> io::Result<()> {
        self.socket.set_nonblocking(true)?;
        // Other systems discard what is queued on shutdown.
        if cfg!(target_os = "linux") {
            self.socket.shutdown(Shutdown::Read)?;
        }
        while self.receive(buffer)? {}
        Ok(())
    }

    /// Whether there was a datagram.
    fn receive(&self, buffer: &mut [u8]) -> io::Result<bool> {
        let len = loop {
            match self.socket.recv(buffer) {
                Ok(len) => break len,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
                Err(error) => return Err(error),
            }
        };
        match Message::read(&buffer[..len]) {
            // While the inbox is full this waits, the socket fills, and workers are told so.
            Ok(message) => {
                self.spool.note_taken(Source::Socket, 1);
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

impl Drop for Listener {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
