//! A connection's unsent messages, so that only its own thread ever waits for its socket.

use std::io::{self, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;

use permitq::{MpscQueue, Options, Sender, WorkQueue};

use crate::wire::Frame;

const MAX_MESSAGES: usize = 1024;

/// A message's frames. Subscribers that share a write share this memory.
pub(super) type Encoded = Arc<[u8]>;

/// The end that is handed messages. Dropping it ends the stream once they are sent.
#[derive(Debug)]
pub(super) struct Outbox {
    queue: Sender<Encoded>,
    socket: Arc<TcpStream>,
}

/// The end that writes them to the socket.
pub(super) struct Pump {
    queue: MpscQueue<Encoded>,
    socket: Arc<TcpStream>,
}

pub(super) fn open(socket: TcpStream, bytes: usize) -> (Outbox, Pump) {
    let options = Options::new().byte_budget(bytes, |message: &Encoded| message.len());
    let queue = MpscQueue::with_options(MAX_MESSAGES, options).expect("the budget was checked");
    let socket = Arc::new(socket);
    let outbox = Outbox {
        queue: queue.sender(),
        socket: socket.clone(),
    };
    (outbox, Pump { queue, socket })
}

impl Outbox {
    /// Never waits. A receiver must not miss a message, so one with no room is cut off.
    pub(super) fn send(&self, message: &Encoded) -> bool {
        // Unlike `try_push`, this needs only one byte free, so a snapshot may exceed the budget.
        let sent = self.queue.try_put(|| message.clone()).is_ok();
        if !sent {
            // Fails the pump's write. An error means that the connection is already gone.
            let _ = self.socket.shutdown(Shutdown::Both);
        }
        sent
    }

    pub(super) fn is_open(&self) -> bool {
        !self.queue.is_closed()
    }
}

impl Pump {
    pub(super) fn run(mut self) -> io::Result<()> {
        for message in self.queue.iter() {
            (&*self.socket).write_all(&message)?;
        }
        (&*self.socket).write_all(&Frame::End.encode())
    }
}

#[cfg(test)]
pub(super) mod tests {
    use std::net::TcpListener;

    use super::*;

    pub(in crate::publisher) fn connected(bytes: usize) -> (Outbox, Pump) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        open(
            TcpStream::connect(listener.local_addr().unwrap()).unwrap(),
            bytes,
        )
    }

    #[test]
    fn a_stuck_outbox_holds_its_budget_and_one_message_then_frees_them() {
        let (outbox, pump) = connected(1000);
        let message = Encoded::from([0; 300]);
        assert_eq!((0..100).take_while(|_| outbox.send(&message)).count(), 4);
        assert_eq!(Arc::strong_count(&message), 1 + 4);

        assert!(pump.run().is_err());
        assert_eq!(Arc::strong_count(&message), 1);
    }
}
