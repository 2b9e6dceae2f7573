//! Queues inside another library's fork handler, and in the last moments of a thread.
#![cfg(all(target_os = "linux", target_env = "gnu"))]
#![allow(unsafe_code)]

#[allow(dead_code)]
#[path = "waiting/child.rs"]
mod child;

use std::ffi::{c_int, c_void};
use std::future::pending;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;
use std::{mem, ptr, thread};

use permitq::{Batch, BatchWorker, MpscQueue, Producer, WorkQueue, WorkerError};

type Handler = Option<extern "C" fn()>;

unsafe extern "C" {
    fn __register_atfork(
        before: Handler,
        parent: Handler,
        child: Handler,
        library: *mut c_void,
    ) -> c_int;
}

static REGISTRATIONS: AtomicUsize = AtomicUsize::new(0);
static MADE_IN_HANDLER: OnceLock<Producer<u8>> = OnceLock::new();

/// Stands in for the C library's. It puts a handler of the host's ahead of permitq's.
#[unsafe(no_mangle)]
extern "C" fn pthread_atfork(before: Handler, parent: Handler, child: Handler) -> c_int {
    REGISTRATIONS.fetch_add(1, SeqCst);
    // SAFETY: this is what glibc's own function calls. Null stands for the main program.
    unsafe {
        __register_atfork(None, None, Some(start_worker), ptr::null_mut());
        __register_atfork(before, parent, child, ptr::null_mut())
    }
}

extern "C" fn start_worker() {
    let builder = BatchWorker::builder(MpscQueue::new(1));
    let built = builder
        .build_async(|_| pending::<()>(), async |_| Ok::<_, ()>(()))
        .unwrap();
    MADE_IN_HANDLER.get_or_init(|| built.0.producer());
    mem::forget(built);
}

/// glibc 2.31 holds its lock across the handlers, so registering from inside one hangs there.
#[test]
fn forks_are_watched_before_any_queue_is_made() {
    let registered_at_start = REGISTRATIONS.load(SeqCst);
    let status = child::in_child(|| {
        assert_eq!([registered_at_start, REGISTRATIONS.load(SeqCst)], [1, 1]);
        assert_eq!(MADE_IN_HANDLER.get().unwrap().try_put(|| 1), Ok(()));
    });
    assert!(status.success(), "the child ended with {status}");
}

#[test]
fn a_late_key_destructor_can_sleep() {
    type Answers = Sender<(Option<u8>, Result<(), WorkerError>)>;

    /// It runs in the second round of destructors, after `std`'s own.
    unsafe extern "C" fn destroy(value: *mut c_void) {
        // SAFETY: the value is the box that the thread below leaked.
        let mut late = unsafe {
            Box::from_raw(value.cast::<(libc::pthread_key_t, u8, Answers, BatchWorker<u8>)>())
        };
        late.1 += 1;
        if late.1 < 3 {
            // SAFETY: the key is live.
            unsafe { libc::pthread_setspecific(late.0, Box::into_raw(late).cast()) };
            return;
        }
        let taken = MpscQueue::new(1).take_timeout(Duration::from_millis(20));
        late.3.producer().try_push(1).unwrap();
        late.2.send((taken, late.3.flush(Duration::MAX))).unwrap();
    }

    let (sender, answers) = channel();
    let slow = |_: &mut Batch<u8>| {
        thread::sleep(Duration::from_millis(20));
        Ok::<_, ()>(())
    };
    let worker = BatchWorker::builder(MpscQueue::new(8)).spawn(slow).unwrap();
    thread::spawn(move || {
        let mut key = 0;
        // SAFETY: the key is valid for a write, and its value is what `destroy` expects.
        unsafe {
            assert_eq!(libc::pthread_key_create(&mut key, Some(destroy)), 0);
            let late: Box<(_, u8, Answers, _)> = Box::new((key, 0, sender, worker));
            libc::pthread_setspecific(key, Box::into_raw(late).cast());
        }
    });
    assert_eq!(answers.recv(), Ok((None, Ok(()))));
}
