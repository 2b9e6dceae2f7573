//! Processes that die or stop, and damage from outside.

use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixDatagram;
use std::os::unix::process::ExitStatusExt;
use std::os::unix::thread::JoinHandleExt;
use std::sync::Arc;
use std::time::Duration;
use std::{env, thread};

use dsm_backlog::{Config, DropReason, Recorder, Route, SegmentError, Sidecar};
use rustix::process::Signal;
use rustix::shm;

use crate::support::*;

const WORKER_OF: &str = "DSM_BACKLOG_TEST_WORKER_OF";
const TOPICS: i64 = 100;

/// Writes without pause until its sidecar goes. Each offset says which topic it belongs to.
fn be_a_worker(name: &str) {
    let mut recorder = patient_recorder(&name.parse().unwrap());
    let topics: Vec<_> = (0..TOPICS).map(|n| n.to_string()).collect();
    println!("ready");
    for (offset, topic) in (0..).zip(topics.iter().cycle()) {
        recorder.record_offset(&produce(topic), offset).unwrap();
    }
}

#[test]
fn workers_stopped_or_killed_mid_write_block_and_mislead_nobody() {
    if let Ok(name) = env::var(WORKER_OF) {
        return be_a_worker(&name);
    }
    let receiver = accepting();
    let mut rig = Rig::new(&receiver, short_buckets);
    let mut worker = command(env::current_exe().unwrap());
    worker
        .args(["--nocapture", "workers_stopped_or_killed"])
        .env(WORKER_OF, rig.name.to_string());
    // Writes to one of the worker's own keys, and waits for a drain to deliver it.
    let mut offset = TOPICS << 32;
    let mut others_carry_on = || {
        offset += TOPICS;
        rig.recorder.record_offset(&produce("0"), offset).unwrap();
        wait_until(|| receiver.highest_of("0") == Some(offset));
    };
    for _ in 0..5 {
        let worker = Process::start(&mut worker);
        for _ in 0..3 {
            others_carry_on();
            worker.pause();
            others_carry_on();
            worker.signal(Signal::CONT);
        }
        worker.kill();
        others_carry_on();
    }
    assert_eq!(rig.sidecar.stop().drops.get(DropReason::Unresolved), 0);
    assert_eq!(receiver.highest().len(), TOPICS as usize);
    for backlog in receiver
        .buckets()
        .into_iter()
        .flat_map(|b| b.backlogs)
        .flatten()
    {
        assert_eq!(backlog.tags[0], format!("topic:{}", backlog.value % TOPICS));
    }
}

#[test]
fn no_write_succeeds_after_a_crash_and_the_next_sidecar_sends_those_before() {
    let (receiver, name) = (accepting(), unique_name());
    let mut recorder = patient_recorder(&name);
    let crashing = Process::sidecar(&name, &receiver, &[]);
    // Paused, so that no drain takes the offset out of shared memory first.
    crashing.pause();
    assert_eq!(
        recorder.record_offset(&produce("before"), 1).unwrap(),
        Route::Table
    );
    crashing.kill();

    for recorder in [&mut recorder, &mut patient_recorder(&name)] {
        let dropped = recorder.record_offset(&produce("before"), 2).unwrap_err();
        assert_eq!(dropped.reason(), DropReason::Unreachable);
        assert!(matches!(
            recorder.segment_error(),
            Some(SegmentError::NotServed)
        ));
    }

    let next = Process::sidecar(&name, &receiver, &[]);
    wait_until(|| recorder.record_offset(&produce("after"), 3).unwrap() == Route::Table);
    assert!(next.stop(Signal::TERM).contains(" unreachable=1 "));
    assert_eq!(
        ["before", "after"].map(|topic| receiver.highest_of(topic)),
        [Some(1), Some(3)]
    );
    assert_nothing_left(&name);
}

#[test]
#[cfg_attr(
    not(target_os = "linux"),
    ignore = "treats shared memory as a file, as only Linux does"
)]
fn room_for_the_first_table_but_not_the_second_leaves_neither() {
    let (receiver, name) = (accepting(), unique_name());
    // The backlog table ends within 128 KiB, and the checkpoint table after 256 KiB. Shells count
    // this limit in blocks of 512 or 1024 bytes.
    let limited = "trap '' XFSZ; ulimit -f 256; exec \"$@\"";
    let output = command("sh")
        .args([
            "-c",
            limited,
            "sh",
            BINARY,
            "sidecar",
            "--name",
            &name.to_string(),
        ])
        .args(["--agent-url", &receiver.url()])
        .output()
        .unwrap();
    assert_eq!(
        (output.status.code(), &output.stdout[..]),
        (Some(1), &b""[..])
    );
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot create the tables"));
    assert_nothing_left(&name);
    assert!(
        Recorder::new(&name)
            .record_offset(&produce("t"), 1)
            .is_err()
    );
}

#[test]
#[cfg_attr(
    not(target_os = "linux"),
    ignore = "only Linux makes a datagram wait for room"
)]
fn a_stopped_sidecar_costs_a_worker_one_time_out_and_loses_nothing_it_accepted() {
    let (receiver, name) = (accepting(), unique_name());
    let sidecar = Process::sidecar(&name, &receiver, &["--backlogs", "1"]);
    sidecar.pause();
    let mut recorder = Recorder::with_socket_timeout(&name, Duration::from_secs(1));
    // At a second for each refusal, this would not end.
    let record = |n: &i32| recorder.record_offset(&produce(&n.to_string()), 1).is_ok();
    let accepted = (0..10_000).filter(record).count();
    assert!((2..10_000).contains(&accepted));
    sidecar.signal(Signal::CONT);
    sidecar.stop(Signal::TERM);
    assert_eq!(receiver.highest().len(), accepted);
}

#[test]
#[cfg_attr(
    not(target_os = "linux"),
    ignore = "only Linux makes a datagram wait for room"
)]
#[allow(unsafe_code, reason = "nothing else signals one thread")]
fn signals_do_not_keep_a_worker_waiting_for_a_stopped_sidecar() {
    let (receiver, name) = (accepting(), unique_name());
    let sidecar = Process::sidecar(&name, &receiver, &[]);
    sidecar.pause();
    signal_hook::flag::register(libc::SIGUSR1, Arc::default()).unwrap();
    let mut recorder = Recorder::with_socket_timeout(&name, Duration::from_secs(1));
    let worker = thread::spawn(
        move || {
            while recorder.record_offset(&produce("t"), i64::MAX).is_ok() {}
        },
    );
    wait_until(|| {
        // SAFETY: the thread has not been joined, so its id is valid. The signal has a handler.
        unsafe { libc::pthread_kill(worker.as_pthread_t() as _, libc::SIGUSR1) };
        worker.is_finished()
    });
    worker.join().unwrap();
    sidecar.signal(Signal::CONT);
    sidecar.stop(Signal::TERM);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux's limit on a datagram")]
fn bad_frames_are_named_and_counted() {
    let receiver = accepting();
    let mut rig = Rig::new(&receiver, |_| {});
    let socket = UnixDatagram::unbound().unwrap();
    for datagram in [&[1; 60_000][..], &[9; 40], &[], &[1; 40]] {
        socket.send_to(datagram, rig.name.socket()).unwrap();
    }
    for problem in ["longer than", "version 9", "checksum"] {
        rig.wait_for_problem(problem);
    }
    assert_eq!(
        rig.recorder.record_offset(&produce("t"), i64::MAX).unwrap(),
        Route::Socket
    );
    assert_eq!(rig.sidecar.stop().drops.get(DropReason::BadFrame), 4);
    assert_eq!(receiver.highest_of("t"), Some(i64::MAX));
}

#[test]
#[cfg_attr(
    not(target_os = "linux"),
    ignore = "treats shared memory as a file, as only Linux does"
)]
fn a_sidecar_replaces_a_segment_that_is_damaged_under_it() {
    type Damage = fn(&dsm_backlog::Name);
    let damages: [(Damage, &str); 4] = [
        (
            |name| segment_file(name).unwrap().set_len(0).unwrap(),
            "truncated",
        ),
        (
            |name| {
                segment_file(name)
                    .unwrap()
                    .write_all_at(&[7; 8], 16)
                    .unwrap()
            },
            "header is corrupt",
        ),
        (
            |name| {
                segment_file(name)
                    .unwrap()
                    .write_all_at(&[0; 4], 0)
                    .unwrap()
            },
            "owner word",
        ),
        (
            |name| shm::unlink(name.segment()).unwrap(),
            "does not exist",
        ),
    ];
    for (damage, problem) in damages {
        let receiver = accepting();
        let mut rig = Rig::new(&receiver, |_| {});
        damage(&rig.name);
        rig.wait_for_problem(problem);
        wait_until(|| rig.recorder.record_offset(&produce("t"), 1).unwrap() == Route::Table);
        assert_eq!(rig.sidecar.stop().drops.get(DropReason::BadSegment), 1);
        assert_eq!(receiver.highest_of("t"), Some(1));
    }
}

#[test]
#[cfg_attr(
    not(target_os = "linux"),
    ignore = "treats shared memory as a file, as only Linux does"
)]
fn a_worker_that_cannot_read_the_segment_says_why_and_uses_the_socket() {
    let (receiver, name) = (accepting(), unique_name());
    let sidecar = Process::sidecar(&name, &receiver, &[]);
    sidecar.pause();
    segment_file(&name)
        .unwrap()
        .write_all_at(&2_u64.to_ne_bytes(), 16)
        .unwrap();
    let mut recorder = patient_recorder(&name);
    assert_eq!(
        recorder.record_offset(&produce("t"), 1).unwrap(),
        Route::Socket
    );
    assert!(matches!(
        recorder.segment_error(),
        Some(SegmentError::Version(2))
    ));
    sidecar.signal(Signal::CONT);
    assert_eq!(sidecar.end(Signal::TERM).0, Some(1));
    assert_eq!(receiver.highest_of("t"), Some(1));
}

#[test]
#[cfg_attr(
    not(target_os = "linux"),
    ignore = "treats shared memory as a file, as only Linux does"
)]
fn a_worker_survives_the_truncation_of_a_segment_that_it_has_open() {
    let (receiver, name) = (accepting(), unique_name());
    let sidecar = Process::sidecar(&name, &receiver, &[]);
    sidecar.pause();
    let mut recorder = patient_recorder(&name);
    assert_eq!(
        recorder.record_offset(&produce("t"), 1).unwrap(),
        Route::Table
    );
    segment_file(&name).unwrap().set_len(0).unwrap();
    assert_eq!(
        recorder.record_offset(&produce("t"), 2).unwrap(),
        Route::Socket
    );
    assert!(matches!(
        recorder.segment_error(),
        Some(SegmentError::Truncated { found: 0, .. })
    ));
    sidecar.signal(Signal::CONT);
    let (code, printed) = sidecar.end(Signal::TERM);
    assert!(code == Some(1) && printed.contains(" bad_segment=1 "));
    assert_eq!(receiver.highest_of("t"), Some(2));
}

#[test]
#[cfg_attr(
    not(target_os = "linux"),
    ignore = "treats shared memory as a file, as only Linux does"
)]
#[allow(unsafe_code, reason = "it takes a real fault to test a fault handler")]
fn a_fault_in_someone_elses_mapping_still_ends_the_process() {
    if let Ok(name) = env::var(WORKER_OF) {
        let mut recorder = patient_recorder(&name.parse().unwrap());
        wait_until(|| recorder.record_offset(&produce("t"), 1).unwrap() == Route::Table);
        let file = segment_file(&name.parse().unwrap()).unwrap();
        let past_the_end = memmap2::MmapOptions::new()
            .offset(1 << 30)
            .len(1)
            .map_raw(&file)
            .unwrap();
        // SAFETY: the byte is mapped. Reading it raises `SIGBUS`.
        unsafe { past_the_end.as_ptr().read_volatile() };
        return;
    }
    let receiver = accepting();
    let rig = Rig::new(&receiver, |config| {
        config.bucket = Duration::from_secs(86_400)
    });
    let worker = command("sh")
        .args(["-c", "ulimit -c 0; exec \"$0\" a_fault_in_someone_elses"])
        .arg(env::current_exe().unwrap())
        .env(WORKER_OF, rig.name.to_string())
        .output();
    assert_eq!(worker.unwrap().status.signal(), Some(libc::SIGBUS));
}

#[test]
fn files_that_are_removed_under_a_sidecar_come_back() {
    let receiver = accepting();
    let mut rig = Rig::new(&receiver, |_| {});
    // This connects it to the first socket.
    rig.recorder
        .record_offset(&produce("old"), i64::MAX)
        .unwrap();
    // Not the folder itself, which other tests are using.
    let files = ["sock", "lock", "saved", "taken"].map(|it| rig.name.socket().with_extension(it));
    for file in &files {
        std::fs::remove_file(file).unwrap();
    }
    rig.wait_for_problem(".sock was removed");
    rig.wait_for_problem(".lock was removed");
    wait_until(|| files.iter().all(|file| file.exists()));
    assert!(std::fs::File::open(&files[1]).unwrap().try_lock().is_err());
    let mut named = patient_recorder(&rig.name)
        .for_service("cart", "", "")
        .unwrap();
    named.record_offset(&produce("named"), 1).unwrap();
    rig.recorder
        .record_offset(&produce("connected"), i64::MAX)
        .unwrap();
    assert_eq!(rig.sidecar.stop().drops.total(), 0);
    assert_eq!(receiver.highest().len(), 3);
    assert_nothing_left(&rig.name);
}

#[test]
fn a_log_that_panics_costs_no_offset() {
    let (receiver, name) = (accepting(), unique_name());
    let config = Config::new(name.clone(), receiver.url());
    let sidecar = Sidecar::start(config, |_| panic!("the log is closed")).unwrap();
    UnixDatagram::unbound()
        .unwrap()
        .send_to(b"?", name.socket())
        .unwrap();
    let route = patient_recorder(&name).record_offset(&produce("t"), i64::MAX);
    assert_eq!(route.unwrap(), Route::Socket);
    assert_eq!(sidecar.stop().drops.get(DropReason::BadFrame), 1);
    assert_eq!(receiver.highest_of("t"), Some(i64::MAX));
}
