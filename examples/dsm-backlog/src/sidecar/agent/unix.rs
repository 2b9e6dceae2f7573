//! Lets the HTTP client talk over a Unix socket.

use std::io::{ErrorKind, Read, Write};
use std::time::Duration;

use socket2::{Domain, SockAddr, Socket, Type};
use ureq::Error;
use ureq::config::Config;
use ureq::http::Uri;
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, LazyBuffers, NextTimeout, Transport,
};

/// A client that sends every request to `address`, whatever its host.
pub(super) fn client(config: Config, address: SockAddr) -> ureq::Agent {
    ureq::Agent::with_parts(config, UnixConnector(address), NoLookup)
}

#[derive(Debug)]
struct NoLookup;

impl Resolver for NoLookup {
    fn resolve(&self, _: &Uri, _: &Config, _: NextTimeout) -> Result<ResolvedSocketAddrs, Error> {
        Ok(self.empty())
    }
}

#[derive(Debug)]
struct UnixConnector(SockAddr);

impl Connector for UnixConnector {
    type Out = Connection;

    fn connect(&self, to: &ConnectionDetails, _: Option<()>) -> Result<Option<Connection>, Error> {
        let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
        // This also limits `connect`, which waits while a hung agent's backlog is full.
        socket.set_write_timeout(time_left(to.timeout)?)?;
        socket.connect(&self.0)?;
        let buffers = LazyBuffers::new(
            to.config.input_buffer_size(),
            to.config.output_buffer_size(),
        );
        Ok(Some(Connection { socket, buffers }))
    }
}

#[derive(Debug)]
struct Connection {
    socket: Socket,
    buffers: LazyBuffers,
}

impl Transport for Connection {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        self.socket.set_write_timeout(time_left(timeout)?)?;
        match self.socket.write_all(&self.buffers.output()[..amount]) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                Err(Error::Timeout(timeout.reason))
            }
            written => Ok(written?),
        }
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        self.socket.set_read_timeout(time_left(timeout)?)?;
        match self.socket.read(self.buffers.input_append_buf()) {
            Ok(amount) => {
                self.buffers.input_appended(amount);
                Ok(amount > 0)
            }
            Err(error) => match error.kind() {
                // The client asks again, with the time that is then left.
                ErrorKind::Interrupted => Ok(true),
                ErrorKind::WouldBlock => Err(Error::Timeout(timeout.reason)),
                _ => Err(error.into()),
            },
        }
    }

    /// No connection is used twice.
    fn is_open(&mut self) -> bool {
        false
    }
}

fn time_left(timeout: NextTimeout) -> Result<Option<Duration>, Error> {
    // A socket takes less than a microsecond for no limit at all.
    if *timeout.after < Duration::from_micros(1) {
        return Err(Error::Timeout(timeout.reason));
    }
    Ok(timeout.not_zero().map(|after| *after))
}
