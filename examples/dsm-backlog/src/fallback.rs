//! A worker's end of the fallback socket.

use std::io::{self, ErrorKind};
use std::os::unix::net::UnixDatagram;
use std::time::{Duration, Instant};

use crate::frame::Frame;
use crate::service::Service;
use crate::{Name, name};

#[derive(Debug)]
pub(crate) struct Fallback {
    name: Name,
    pub(crate) service: Service,
    timeout: Duration,
    socket: Option<UnixDatagram>,
    /// The last send found the socket full. Until one succeeds, none waits: a stopped sidecar
    /// costs a worker one time-out, not one for each record.
    stalled: bool,
    datagram: Vec<u8>,
}

impl Fallback {
    pub(crate) fn new(name: Name, timeout: Duration) -> Self {
        Self {
            name,
            service: Service::default(),
            timeout,
            socket: None,
            stalled: false,
            datagram: Vec::new(),
        }
    }

    pub(crate) fn send(&mut self, frame: Frame<'_>) -> io::Result<()> {
        frame.write(&self.service, &mut self.datagram);
        if let Some(socket) = self.socket.take() {
            let sent = self.send_on(socket);
            // A broken socket belonged to an earlier sidecar. There may be a new one.
            if self.socket.is_some() {
                return sent;
            }
        }
        self.stalled = false;
        self.send_on(self.connect()?)
    }

    /// Keeps the socket unless it is broken.
    fn send_on(&mut self, socket: UnixDatagram) -> io::Result<()> {
        let started = Instant::now();
        let stalled = loop {
            match socket.send(&self.datagram) {
                Ok(_) => break false,
                Err(error) if error.kind() == ErrorKind::Interrupted => {
                    // Each try gets the whole time-out, so a profiler's signals could go on for ever.
                    if started.elapsed() >= self.timeout {
                        break true;
                    }
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => break true,
                Err(error) => return Err(error),
            }
        };
        if stalled != self.stalled
            && socket
                .set_nonblocking(stalled || self.timeout.is_zero())
                .is_ok()
        {
            self.stalled = stalled;
        }
        self.socket = Some(socket);
        if stalled {
            return Err(io::Error::new(ErrorKind::TimedOut, "the socket is full"));
        }
        Ok(())
    }

    fn connect(&self) -> io::Result<UnixDatagram> {
        name::check_directory()?;
        let socket = UnixDatagram::unbound()?;
        socket.connect(self.name.socket())?;
        if self.timeout.is_zero() {
            socket.set_nonblocking(true)?;
        } else {
            socket.set_write_timeout(Some(self.timeout))?;
        }
        Ok(socket)
    }
}
