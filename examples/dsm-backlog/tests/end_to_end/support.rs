use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use dsm_backlog::{Checkpoint, Config, Name, Recorder, Sidecar, Stats};
use libdd_ddsketch::DDSketch;
use rustix::process::{Pid, Signal, kill_process};
use rustix::shm;

use crate::receiver::{Bucket, Receiver};

pub const PATIENCE: Duration = Duration::from_secs(60);
pub const BINARY: &str = env!("CARGO_BIN_EXE_dsm-backlog");

/// A command without the `DD_*` variables, which could lead a sidecar to a real agent.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"DD_") {
            command.env_remove(name);
        }
    }
    command
}

pub fn unique_name() -> Name {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let name = format!("test-{}-{}", std::process::id(), NEXT.fetch_add(1, Relaxed));
    name.parse().unwrap()
}

#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(
            started.elapsed() < PATIENCE,
            "the condition never came true"
        );
        thread::sleep(Duration::from_millis(2));
    }
}

pub fn at(seconds: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(seconds)
}

pub fn produce(topic: &str) -> [(&str, &str); 2] {
    [("type", "kafka_produce"), ("topic", topic)]
}

pub fn patient_recorder(name: &Name) -> Recorder {
    Recorder::with_socket_timeout(name, PATIENCE)
}

pub fn segment_file(name: &Name) -> Option<File> {
    let opened = shm::open(name.segment(), shm::OFlags::RDWR, shm::Mode::empty());
    opened.ok().map(File::from)
}

#[track_caller]
pub fn assert_nothing_left(name: &Name) {
    assert!(segment_file(name).is_none());
    let mut segments = std::fs::read_dir("/dev/shm")
        .into_iter()
        .flatten()
        .flatten();
    let of_service = format!("{}+", name.segment());
    assert!(!segments.any(|file| file.path().to_string_lossy().contains(&of_service)));
    for extension in ["sock", "lock", "saved", "taken", "draft"] {
        assert!(!name.socket().with_extension(extension).exists());
    }
}

/// Asserts that the next sidecar sends this many records, and leaves nothing.
#[track_caller]
pub fn assert_next_sends(name: &Name, records: u64) {
    let receiver = accepting();
    let next = Rig::new(&receiver, |config| config.name = name.clone());
    assert_eq!(next.sidecar.stop().drops.total(), 0);
    assert_eq!(
        receiver.highest().len() as u64 + receiver.sketch_counts()[0],
        records
    );
    assert_nothing_left(name);
}

/// Sends offset 4 of topic `t` and a checkpoint in one payload, and asserts that nothing is left.
pub fn send_one_of_each(receiver: &Receiver) -> Stats {
    let mut rig = Rig::new(receiver, |config| {
        config.bucket = Duration::from_secs(86_400)
    });
    rig.recorder.record_offset(&produce("t"), 4).unwrap();
    rig.recorder
        .record_checkpoint(&Checkpoint::default())
        .unwrap();
    let stats = rig.sidecar.stop();
    assert_nothing_left(&rig.name);
    stats
}

pub fn accepting() -> Receiver {
    Receiver::start(|_| Some(202)).unwrap()
}

impl Receiver {
    pub fn buckets(&self) -> Vec<Bucket> {
        self.payloads()
            .into_iter()
            .flat_map(|payload| payload.stats)
            .collect()
    }

    /// Each backlog's highest offset, by its tags joined with spaces.
    pub fn highest(&self) -> BTreeMap<String, i64> {
        let mut highest = BTreeMap::new();
        for backlog in self
            .buckets()
            .into_iter()
            .flat_map(|b| b.backlogs)
            .flatten()
        {
            let held = highest
                .entry(backlog.tags.join(" "))
                .or_insert(backlog.value);
            *held = backlog.value.max(*held);
        }
        highest
    }

    pub fn highest_of(&self, topic: &str) -> Option<i64> {
        self.highest()
            .remove(&format!("topic:{topic} type:kafka_produce"))
    }

    /// How many values each of the three sketches holds, over all checkpoints.
    pub fn sketch_counts(&self) -> [u64; 3] {
        let mut counts = [0; 3];
        for point in self.buckets().into_iter().flat_map(|bucket| bucket.stats) {
            let sketches = [
                point.pathway_latency,
                point.edge_latency,
                point.payload_size,
            ];
            for (count, sketch) in counts.iter_mut().zip(sketches) {
                *count += DDSketch::from_encoded(&sketch).unwrap().count() as u64;
            }
        }
        counts
    }
}

/// A sidecar in this process, and a recorder for it.
pub struct Rig {
    pub name: Name,
    pub sidecar: Sidecar,
    pub recorder: Recorder,
    pub problems: Arc<Mutex<Vec<String>>>,
}

impl Rig {
    pub fn new(receiver: &Receiver, configure: impl FnOnce(&mut Config)) -> Self {
        let mut config = Config::new(unique_name(), receiver.url());
        (config.request_timeout, config.stop_timeout) = (PATIENCE, PATIENCE);
        configure(&mut config);
        let name = config.name.clone();
        let problems = Arc::<Mutex<Vec<String>>>::default();
        let log = Arc::clone(&problems);
        let log =
            move |problem: &dsm_backlog::Problem| log.lock().unwrap().push(problem.to_string());
        Self {
            sidecar: Sidecar::start(config, log).unwrap(),
            recorder: patient_recorder(&name),
            name,
            problems,
        }
    }

    /// Records new backlogs until a drain has to wait for the agent, and returns how many.
    pub fn fill_outbox(&mut self) -> u64 {
        let mut recorded = 0;
        wait_until(|| {
            recorded += 1;
            self.recorder
                .record_offset(&produce(&recorded.to_string()), 1)
                .unwrap();
            self.sidecar.stats().deferred_drains > 0
        });
        recorded
    }

    #[track_caller]
    pub fn wait_for_problem(&self, text: &str) {
        wait_until(|| {
            self.problems
                .lock()
                .unwrap()
                .iter()
                .any(|problem| problem.contains(text))
        });
    }
}

pub fn short_buckets(config: &mut Config) {
    config.bucket = Duration::from_millis(10);
}

/// A child process that does not outlive its test.
pub struct Process {
    child: Child,
    stdout: BufReader<ChildStdout>,
}

impl Process {
    /// Returns once the child has printed a line that ends in `ready`.
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        let mut process = Self { child, stdout };
        let mut lines = process.stdout.by_ref().lines();
        assert!(
            lines.any(|line| line.unwrap().ends_with("ready")),
            "the child exited"
        );
        process
    }

    pub fn sidecar(name: &Name, receiver: &Receiver, more: &[&str]) -> Self {
        let (name, url) = (name.to_string(), receiver.url());
        Self::start(
            command(BINARY)
                .args(["sidecar", "--name", &name, "--agent-url", &url])
                .args(more),
        )
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Returns once every thread of the child has stopped.
    pub fn pause(&self) {
        use rustix::process::{WaitOptions, waitpid};

        self.signal(Signal::STOP);
        let status = waitpid(Some(Pid::from_child(&self.child)), WaitOptions::UNTRACED);
        assert!(status.unwrap().unwrap().1.stopped());
    }

    /// Asserts that the signal ends the child with status 0, and returns what it printed.
    pub fn stop(self, signal: Signal) -> String {
        let (status, printed) = self.end(signal);
        assert_eq!(status, Some(0));
        printed
    }

    /// The child's status after the signal, and what it printed.
    pub fn end(mut self, signal: Signal) -> (Option<i32>, String) {
        self.signal(signal);
        let mut printed = String::new();
        self.stdout.read_to_string(&mut printed).unwrap();
        (self.child.wait().unwrap().code(), printed)
    }

    /// `SIGKILL`, and waits for it to take effect.
    pub fn kill(self) {}
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
