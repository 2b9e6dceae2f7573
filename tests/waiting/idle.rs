//! What a sleeper costs, as the kernel counts it.

use std::os::unix::process::ExitStatusExt;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use permitq::Wake;

use crate::child::in_child;
use crate::harness::{Queue, poll_with, waker};
use crate::sleeper::Sleeper;

tests! {
    every_backing:
        idle_sleepers_are_never_scheduled,
        puts_below_the_threshold_leave_a_thread_asleep,
        puts_below_the_threshold_make_no_system_call,
        hand_offs_between_tasks_make_no_system_call;
}

fn idle_sleepers_are_never_scheduled<Q: Queue>() {
    let (mut full, mut empty) = (Q::full(1), Q::empty(1));
    let (to_full, to_empty) = (full.producer(), empty.producer());
    let put = Sleeper::spawn(move || to_full.put_timeout(Duration::from_secs(3600), || 1));
    let take = Sleeper::spawn(move || empty.take());
    put.assert_undisturbed(|| assert!(full.try_push(2).is_err()));
    take.assert_undisturbed(|| drop(to_empty.try_reserve().unwrap()));

    to_empty.try_push(full.try_take().unwrap()).unwrap();
    assert_eq!((put.join(), take.join()), (Ok(()), Some(0)));
}

fn puts_below_the_threshold_leave_a_thread_asleep<Q: Queue>() {
    let queue = Q::empty(200);
    let producer = queue.producer();
    let wait = Sleeper::spawn(move || (queue.wait(101, Duration::MAX), queue.in_use()));
    wait.assert_undisturbed(|| (0..10).for_each(|n| producer.put(|| n).unwrap()));
    (producer.in_use()..101).for_each(|n| producer.put(|| n).unwrap());
    assert_eq!(wait.join(), (Wake::Ready, 101));
}

fn puts_below_the_threshold_make_no_system_call<Q: Queue>() {
    let six_puts_with_a_threshold_of = |threshold| {
        in_child(|| {
            let queue = Q::empty(16);
            // The linked queue allocates its first block here.
            queue.try_push(0).unwrap();
            let (mut wait, waker) = (queue.wait_async(threshold), waker(thread::yield_now));
            assert!(poll_with(&mut wait, &waker).is_pending());

            forbid_system_calls();
            queue.try_push(1).unwrap();
            queue.try_put(|| 2).unwrap();
            queue.put(|| 3).unwrap();
            queue.put_timeout(Duration::from_secs(1), || 4).unwrap();
            assert_eq!(queue.try_push_batch([5]).admitted, 1);
            // Freeing memory may call the kernel.
            std::mem::forget((wait, waker));
            std::mem::forget(queue);
        })
    };
    assert_eq!(six_puts_with_a_threshold_of(7).code(), Some(0));
    assert_eq!(six_puts_with_a_threshold_of(6).signal(), Some(libc::SIGSYS));
}

fn hand_offs_between_tasks_make_no_system_call<Q: Queue>() {
    /// Enough for the lines, and the linked queue's blocks, to have their memory.
    const WARM_UP: usize = 200;
    let status = in_child(|| {
        let mut queue = Q::empty(1);
        let producer = queue.producer();
        let mut send = pin!(async {
            for n in 0.. {
                producer.push_async(n).await.unwrap();
            }
        });
        let mut receive = pin!(async {
            for n in 0..WARM_UP + 10_000 {
                if n == WARM_UP {
                    forbid_system_calls();
                }
                assert_eq!(queue.take_async().await, Some(n));
            }
            // SAFETY: `_exit` has no preconditions. Returning would free memory, which may call the kernel.
            #[allow(unsafe_code)]
            unsafe {
                libc::_exit(0)
            }
        });
        let woken = Arc::new(AtomicBool::new(true));
        let flag = Arc::clone(&woken);
        let waker = waker(move || flag.store(true, Relaxed));
        while woken.swap(false, Relaxed) {
            assert!(poll_with(&mut send, &waker).is_pending());
            assert!(poll_with(&mut receive, &waker).is_pending());
        }
        panic!("both tasks are asleep");
    });
    assert!(status.success(), "the child ended with {status}");
}

/// Has the kernel end this process, with no core dump, at any system call but `exit_group`.
#[allow(unsafe_code)]
fn forbid_system_calls() {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, c_ulong};

    let step = |code: u32, k, skip_if_false| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf: skip_if_false,
        k,
    };
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, libc::SYS_exit_group as u32, 1),
        step(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0),
        step(BPF_RET | BPF_K, libc::SECCOMP_RET_KILL_PROCESS, 0),
    ];
    let filter = libc::sock_fprog {
        len: steps.len() as u16,
        filter: steps.as_mut_ptr(),
    };
    let (no, yes): (c_ulong, c_ulong) = (0, 1);
    let mode = c_ulong::from(libc::SECCOMP_MODE_FILTER);
    // SAFETY: each option gets the arguments that it documents, and `filter` outlives the call.
    let results = unsafe {
        [
            libc::prctl(libc::PR_SET_DUMPABLE, no, no, no, no),
            libc::prctl(libc::PR_SET_NO_NEW_PRIVS, yes, no, no, no),
            libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const filter, no, no),
        ]
    };
    assert_eq!(results, [0; 3]);
}
