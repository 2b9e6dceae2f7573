//! A ring costs no memory until it is used. The kernel counts for the whole process, so this binary has
//! one test.
#![cfg(target_os = "linux")]

use std::fs;

use permitq::{MpmcQueue, MpscQueue, WorkQueue};

const CAPACITY: usize = 128_000;
const MIB: usize = 1 << 20;

#[derive(Clone, Copy)]
#[repr(align(256))]
struct Aligned(#[allow(dead_code)] [u8; 256]);

fn resident_bytes() -> usize {
    let memory = fs::read_to_string("/proc/self/smaps_rollup").unwrap();
    let field = memory
        .lines()
        .find_map(|line| line.strip_prefix("Anonymous:"));
    let kib = field.unwrap().trim_end_matches("kB").trim();
    kib.parse::<usize>().unwrap() * 1024
}

fn check<T: Copy, Q: WorkQueue<T>>(new: fn(usize) -> Q, item: T) {
    let before = resident_bytes();
    let mut queue = new(CAPACITY);
    queue.try_push(item).unwrap();
    assert!(queue.try_take().is_some());
    let idle = resident_bytes().saturating_sub(before);
    assert!(idle < MIB, "{idle} bytes are resident");

    assert_eq!(
        queue.try_put_batch(0..20_000, |_| Some(item)).admitted,
        20_000
    );
    assert!(resident_bytes() > before + 4 * MIB, "use does not show");
}

#[test]
#[allow(unsafe_code)]
fn a_new_ring_is_under_a_mebibyte() {
    let (no, yes): (libc::c_ulong, libc::c_ulong) = (0, 1);
    // SAFETY: the option gets the arguments that it documents. One huge page would be 2 MiB.
    unsafe { libc::prctl(libc::PR_SET_THP_DISABLE, yes, no, no, no) };
    check(MpscQueue::new, [1_u8; 256]);
    check(MpmcQueue::new, [1_u8; 256]);
    check(MpscQueue::new, Aligned([1; 256]));
    check(MpmcQueue::new, Aligned([1; 256]));
}
