//! The `otel-logs` command.

use std::io;
use std::process::Command;

#[test]
fn closed_output_changes_no_status() {
    for (arguments, status) in [(&[][..], 0), (&["nonsense"], 2)] {
        let (_, closed) = io::pipe().unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_otel-logs"));
        command.stdout(closed.try_clone().unwrap()).stderr(closed);
        let ended = command.args(arguments).status().unwrap();
        assert_eq!(ended.code(), Some(status), "{arguments:?}");
    }
}
