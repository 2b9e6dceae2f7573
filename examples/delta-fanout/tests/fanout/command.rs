//! The command, run as a user would.

use std::collections::{BTreeMap, BTreeSet};
use std::process::{Command, Stdio};

/// The exit code, standard output and standard error.
fn run(args: &[&str]) -> (Option<i32>, String, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_delta-fanout"))
        .args(args)
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (
        output.status.code(),
        text(output.stdout),
        text(output.stderr),
    )
}

#[test]
fn csv_has_each_statistic_in_its_own_log_and_text_stays_text() {
    let key = "=SUM(1,\"2\")\nnext";
    let (code, out, err) = run(&["--format", "csv", "--duration", "1", "--table-key", key]);
    assert_eq!(code, Some(0), "{err}");
    assert!(out.starts_with(
        "Log,TableId,TableKey,StatType,Time,Count,Pct50,Pct75,Pct90,Pct95,Pct99,Max,\
         RequestTime,QueueNanos,SnapshotNanos,WriteNanos,WriteBytes\n"
    ));
    let mut logs = BTreeMap::<String, BTreeSet<String>>::new();
    for row in csv::Reader::from_reader(out.as_bytes())
        .records()
        .map(Result::unwrap)
    {
        assert_eq!(row[2], format!("'{key}"));
        let number = |column: usize| row[column].parse::<u64>().unwrap();
        if &row[0] == "snapshots" {
            humantime::parse_rfc3339(&row[12]).unwrap();
            assert!((13..17).all(|column| number(column) > 0));
        } else {
            humantime::parse_rfc3339(&row[4]).unwrap();
            assert!(number(5) > 0 && (6..12).map(number).is_sorted());
        }
        logs.entry(format!("{} {}", &row[0], &row[1]))
            .or_default()
            .insert(row[3].into());
    }
    let stats = |log: &str| Vec::from_iter(logs[log].iter().cloned()).join(" ");
    assert_eq!(
        stats("publisher source"),
        "AggregateNanos EnqueueNanos PendingDeltaBytes PendingDeltaCount PropagateNanos \
         SnapshotNanos WriteBytes WriteNanos"
    );
    assert_eq!(
        stats("receiver late"),
        "DeserializationNanos ProcessUpdateNanos RefreshNanos"
    );
    assert_eq!(
        stats("receiver one-off"),
        "DeserializationNanos ProcessUpdateNanos"
    );
    assert_eq!(stats("snapshots source"), "");
}

#[test]
fn tables_line_up_whatever_the_key() {
    let (code, out, err) = run(&["--duration", "1", "--table-key", "a\tb\x1b[2J"]);
    assert_eq!(code, Some(0), "{err}");
    assert!(err.starts_with("Every receiver equals the source"));
    let tables: Vec<Vec<&str>> = out
        .split_terminator("\n\n")
        .map(|it| it.lines().collect())
        .collect();
    assert!(
        tables
            .iter()
            .map(|lines| lines[0])
            .eq(["publisher", "receiver", "snapshots"])
    );
    for lines in tables {
        assert!(lines.len() > 2);
        for line in &lines[2..] {
            assert!(
                line.len() == lines[1].len() && line.contains(r"a\tb\u{1b}[2J"),
                "{line}"
            );
        }
    }
}

#[test]
fn a_bad_flag_is_named() {
    for args in [
        ["--format", "json"],
        ["--duration", "0"],
        ["--report-every", "soon"],
        ["--table-key", ""],
        ["--port", "1"],
    ] {
        let (code, out, err) = run(&args);
        assert!(
            code == Some(2) && out.is_empty() && err.contains(args[0]),
            "{err}"
        );
    }
}

#[test]
fn closed_output_ends_it_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let status = Command::new(env!("CARGO_BIN_EXE_delta-fanout"))
        .args(["--duration", "1"])
        .stdout(Stdio::from(writer.try_clone().unwrap()))
        .stderr(writer)
        .status();
    assert_eq!(status.unwrap().code(), Some(0));
}

#[test]
#[cfg(target_os = "linux")]
fn a_signal_prints_the_report_so_far() {
    use std::time::Duration;

    for signal in ["INT", "TERM"] {
        let mut child = Command::new(env!("CARGO_BIN_EXE_delta-fanout"))
            .args(["--duration", "60"])
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        // Its first threads start after its signal handlers, and it ticks soon after that.
        let threads = format!("/proc/{}/task", child.id());
        while std::fs::read_dir(&threads).unwrap().count() < 6 {
            assert_eq!(child.try_wait().unwrap(), None);
            std::thread::sleep(Duration::from_millis(10));
        }
        let kill = format!("kill -{signal} {}", child.id());
        assert!(
            Command::new("sh")
                .args(["-c", &kill])
                .status()
                .unwrap()
                .success()
        );

        let output = child.wait_with_output().unwrap();
        assert!(output.status.success(), "{output:?}");
        assert!(
            output
                .stderr
                .starts_with(b"Every receiver equals the source")
        );
        let report = String::from_utf8(output.stdout).unwrap();
        assert!(
            report.contains("EnqueueNanos") && report.contains("whole-1"),
            "{report}"
        );
        // This one would have subscribed half-way through.
        assert!(!report.contains(" late "), "{report}");
    }
}
