//! When fork handlers are registered. Queues inside another library's handler, and in the last moments of a thread.
#![cfg(all(target_os = "linux", target_env = "gnu"))]
#![allow(unsafe_code)]

#[allow(dead_code)]
#[path = "waiting/child.rs"]
mod child;

use std::ffi::{c_int, c_void};
use std::future::pending;
use std::process::Command;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;
use std::{env, mem, ptr, thread};

use futures::FutureExt;
use permitq::{
    Batch, BatchWorker, LinkedQueue, MpmcQueue, MpscQueue, PerProcess, Producer, WorkQueue,
    WorkerError,
};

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

/// Stands in for the C library's, and counts the calls.
#[unsafe(no_mangle)]
extern "C" fn pthread_atfork(before: Handler, parent: Handler, child: Handler) -> c_int {
    REGISTRATIONS.fetch_add(1, SeqCst);
    // SAFETY: this is what glibc's own function calls. Null stands for the main program.
    unsafe { __register_atfork(before, parent, child, ptr::null_mut()) }
}

/// Registers a handler of the host's, uncounted.
fn in_each_child(handler: extern "C" fn()) {
    // SAFETY: as above.
    let failed = unsafe { __register_atfork(None, None, Some(handler), ptr::null_mut()) };
    assert_eq!(failed, 0);
}

/// Runs the calling test again in a new process, where no other has registered the handlers.
fn alone(test: impl FnOnce()) {
    const ALONE: &str = "PERMITQ_TEST_ALONE";
    if env::var_os(ALONE).is_some() {
        return test();
    }
    let mut again = Command::new(env::current_exe().unwrap());
    again.args(["--exact", thread::current().name().unwrap()]);
    let output = again.env(ALONE, "1").output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(printed.contains("ok. 1 passed"), "{printed}{output:?}");
}

#[track_caller]
fn assert_in_child(test: impl FnOnce()) {
    let status = child::in_child(test);
    assert!(status.success(), "the child ended with {status}");
}

extern "C" fn use_queues() {
    fn use_queue(mut queue: impl WorkQueue<u8>) {
        let sender = queue.sender();
        sender.push(1).unwrap();
        assert!(sender.try_push(2).is_err());
        assert_eq!((queue.take(), queue.try_take()), (Some(1), None));
        drop(sender);
        assert_eq!(queue.take(), None);
    }
    use_queue(MpscQueue::new(1));
    use_queue(MpmcQueue::new(1));
    use_queue(LinkedQueue::new(1));
}

extern "C" fn start_worker() {
    let builder = BatchWorker::builder(MpscQueue::new(1));
    let built = builder
        .build_async(|_| pending::<()>(), async |_| Ok::<_, ()>(()))
        .unwrap();
    MADE_IN_HANDLER.get_or_init(|| built.0.producer());
    mem::forget(built);
}

/// A handler would outlive a plug-in that is unloaded. And glibc 2.31 holds its lock across the handlers, so
/// registering from inside one hangs there.
#[test]
fn a_queue_registers_no_fork_handler_even_inside_one() {
    alone(|| {
        in_each_child(use_queues);
        assert_in_child(|| assert_eq!(REGISTRATIONS.load(SeqCst), 0));
        use_queues();
        assert_eq!(REGISTRATIONS.load(SeqCst), 0);
    });
}

#[test]
fn forks_are_watched_from_the_first_need() {
    fn sleep(future: impl Future) {
        assert!(future.now_or_never().is_none());
    }
    let needs: [fn(); 6] = [
        || {
            drop(
                BatchWorker::builder(MpscQueue::<u8>::new(1))
                    .build_async(|_| pending::<()>(), async |_| Ok::<_, ()>(())),
            )
        },
        || sleep(MpscQueue::<u8>::new(1).take_async()),
        || sleep(MpscQueue::<u8>::new(1).wait_async(1)),
        || sleep(permitq::channel::<u8>(1).0.closed_async()),
        || {
            let (sender, _queue) = permitq::channel(1);
            sender.try_push(1).unwrap();
            sleep(sender.push_async(2));
        },
        || _ = PerProcess::new(|| 1).get(),
    ];
    alone(|| {
        for (index, need) in needs.into_iter().enumerate() {
            println!("need {index}");
            assert_in_child(|| {
                let counts = [|| {}, need, need].map(|step| {
                    step();
                    REGISTRATIONS.load(SeqCst)
                });
                assert_eq!(counts, [0, 1, 1]);
            });
        }
    });
}

#[test]
fn a_worker_made_in_an_earlier_fork_handler_is_the_childs_own() {
    alone(|| {
        in_each_child(start_worker);
        assert_eq!(MpscQueue::<u8>::new(1).take_async().now_or_never(), None);
        assert_in_child(|| {
            assert_eq!(REGISTRATIONS.load(SeqCst), 1);
            assert_eq!(MADE_IN_HANDLER.get().unwrap().try_put(|| 1), Ok(()));
        });
    });
}

/// The C library runs no handler that was registered after the fork began.
#[test]
fn a_value_first_built_during_a_fork_is_not_the_childs() {
    static PROCESS: PerProcess<u32> = PerProcess::new(std::process::id);

    extern "C" fn build_on_another_thread() {
        let builder = thread::spawn(|| PROCESS.get());
        // Before 2.36, glibc makes that thread wait for the fork instead.
        (0..2000)
            .take_while(|_| !builder.is_finished())
            .for_each(|_| thread::sleep(Duration::from_millis(1)));
    }

    alone(|| {
        let before = Some(build_on_another_thread as extern "C" fn());
        // SAFETY: as in `pthread_atfork`.
        let failed = unsafe { __register_atfork(before, None, None, ptr::null_mut()) };
        assert_eq!(failed, 0);
        assert_in_child(|| assert_eq!(*PROCESS.get(), std::process::id()));
    });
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
