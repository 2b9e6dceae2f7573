//! A child that inherits a spool.
#![allow(unsafe_code)]

use std::io::{self, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use permitq::Refused;
use permitq_spool::Spool;

use crate::support::*;

/// Runs `test` in a child. Returns the spool, and a call that waits for the child to pass.
fn fork<T>(inherited: T, test: impl FnOnce(T)) -> (T, impl FnOnce()) {
    // SAFETY: the test is alone in its process, and the child leaves by `_exit`.
    let child = unsafe { libc::fork() };
    if child == 0 {
        let has_failed = catch_unwind(AssertUnwindSafe(|| test(inherited))).is_err();
        // SAFETY: it takes no pointer.
        unsafe { libc::_exit(has_failed.into()) };
    }
    let join = move || {
        let mut status = -1;
        // SAFETY: `status` outlives the call.
        unsafe { libc::waitpid(child, &mut status, 0) };
        assert_eq!(status, 0);
    };
    (inherited, join)
}

fn use_and_drop(spool: Spool) {
    assert_eq!(
        spool.try_put(|| unreachable!()).unwrap_err(),
        Refused::Closed
    );
    assert_eq!(spool.put(|| unreachable!()).unwrap_err(), Refused::Closed);
    let poll =
        pin!(spool.put_async(|| unreachable!())).poll(&mut Context::from_waker(Waker::noop()));
    assert!(matches!(poll, Poll::Ready(Err(Refused::Closed))));
    assert_eq!(spool.report().records, 0);
    spool.close();
}

#[test]
fn a_child_is_refused_and_touches_nothing() {
    alone(|folder| {
        let spool = open_unfed(folder).unwrap();
        save(&spool, [record(0, 8)]);
        let before = files(folder);
        let (spool, join) = fork(spool, use_and_drop);
        join();
        assert!(files(folder) == before);
        assert_eq!(
            open_unfed(folder).unwrap_err().kind(),
            io::ErrorKind::ResourceBusy
        );
        save(&spool, [record(1, 8)]);
        drop(spool);
        assert_eq!(ids(&drain(folder)), [0, 1]);
    });
}

#[test]
fn a_child_that_outlives_the_spool_does_not_hold_the_folder() {
    alone(|folder| {
        let spool = open_unfed(folder).unwrap();
        save(&spool, [record(0, 8)]);
        let (mut reader, writer) = io::pipe().unwrap();
        let ((spool, writer), join) = fork((spool, writer), |(spool, writer)| {
            drop(writer);
            assert_eq!(reader.read(&mut [0]).unwrap(), 0);
            use_and_drop(spool);
        });
        drop(spool);
        save(&open_unfed(folder).unwrap(), [record(1, 8)]);
        let before = files(folder);
        drop(writer);
        join();
        assert!(files(folder) == before);
        assert_eq!(ids(&drain(folder)), [0, 1]);
    });
}
