//! Signals, a hung agent and closed output.

use std::io;
use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::process::Command;
use std::time::Duration;

use dsm_backlog::{Checkpoint, Route};
use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

#[test]
fn a_stop_does_not_wait_for_a_hung_agent_and_saves_what_is_left() {
    let path = std::env::temp_dir().join(unique_name().to_string());
    let hung = UnixListener::bind(&path).unwrap();
    let mut rig = Rig::new(&accepting(), |config| {
        short_buckets(config);
        config.agent_url = format!("unix://{}", path.display());
        (config.request_timeout, config.stop_timeout) = (Duration::from_secs(5), Duration::ZERO);
    });
    rig.recorder
        .record_checkpoint(&Checkpoint::default())
        .unwrap();
    let _first_request = hung.accept().unwrap();
    let recorded = rig.fill_outbox();
    let stats = rig.sidecar.stop();
    assert_eq!((stats.saved, stats.drops.total()), (recorded + 1, 0));
    assert_next_sends(&rig.name, recorded + 1);
    std::fs::remove_file(path).unwrap();
}

#[test]
fn a_second_signal_ends_the_stop() {
    let (hung, name) = (TcpListener::bind("127.0.0.1:0").unwrap(), unique_name());
    let url = format!("http://{}", hung.local_addr().unwrap());
    let sidecar = Process::start(command(BINARY).args([
        "sidecar",
        "--name",
        &name.to_string(),
        "--agent-url",
        &url,
    ]));
    patient_recorder(&name)
        .record_offset(&produce("t"), 1)
        .unwrap();
    sidecar.signal(Signal::TERM);
    wait_until(|| !name.socket().exists());
    assert_eq!(sidecar.end(Signal::INT), (Some(130), String::new()));
    let receiver = accepting();
    Process::sidecar(&name, &receiver, &[]).stop(Signal::TERM);
    assert_eq!(receiver.highest_of("t"), Some(1));
    assert_nothing_left(&name);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
fn under_nohup_a_hangup_is_still_ignored() {
    let (receiver, name) = (accepting(), unique_name());
    let sidecar = Process::start(
        command("nohup")
            .args([BINARY, "sidecar", "--name", &name.to_string()])
            .args(["--agent-url", &receiver.url()]),
    );
    sidecar.signal(Signal::HUP);
    let mut recorder = patient_recorder(&name);
    for sent in 1..=2 {
        recorder
            .record_offset_at(&produce("t"), 1, at(sent))
            .unwrap();
        wait_until(|| receiver.payloads().len() as u64 == sent);
    }
    sidecar.stop(Signal::TERM);
}

/// As after `2>&1 | head -1`.
fn with_closed_output(line: &str) -> Command {
    let (_, pipe) = io::pipe().unwrap();
    let mut command = command(BINARY);
    command
        .args(line.split(' '))
        .stdout(pipe.try_clone().unwrap())
        .stderr(pipe);
    command
}

#[test]
fn closed_output_changes_no_commands_work_or_status() {
    let (receiver, name) = (accepting(), unique_name());
    let line = format!("sidecar --name {name} --agent-url {}", receiver.url());
    let mut sidecar = with_closed_output(&line).spawn().unwrap();
    let mut recorder = patient_recorder(&name);
    wait_until(|| name.socket().exists());
    wait_until(|| matches!(recorder.record_offset(&produce("t"), 1), Ok(Route::Table)));
    let record = format!("record --name {name} type:kafka_produce topic:t partition:0 --offset");
    let mut expected = vec![
        ("--help".to_owned(), 0),
        ("--version".to_owned(), 0),
        ("nonsense".to_owned(), 2),
        (format!("{record} 1 colonless"), 2),
        (format!("{record} -1"), 1),
        (line, 1),
    ];
    expected.extend(cfg!(feature = "demo").then(|| ("demo".to_owned(), 0)));
    let statuses = expected.iter().map(|(line, _)| {
        let status = with_closed_output(line).status().unwrap();
        (line.clone(), status.code().unwrap_or(-1))
    });
    let statuses = Vec::from_iter(statuses);
    kill_process(Pid::from_child(&sidecar), Signal::TERM).unwrap();
    assert_eq!(sidecar.wait().unwrap().code(), Some(0));
    assert_eq!(statuses, expected);
    assert_eq!(receiver.highest_of("t"), Some(1));
}
