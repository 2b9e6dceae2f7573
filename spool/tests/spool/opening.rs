//! Folders that cannot be used, and who may read those that can.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use permitq_spool::Spool;

use crate::support::*;

#[track_caller]
fn assert_refused(folder: &Path, kind: ErrorKind, cause: &str) {
    let error = open_unfed(folder).unwrap_err();
    let message = error.to_string();
    assert_eq!(error.kind(), kind, "{message}");
    assert!(
        message.contains(folder.to_str().unwrap()) && message.contains(cause),
        "{message}"
    );
}

#[test]
fn a_second_opener_is_refused_in_this_process_or_another() {
    let assert_busy =
        |folder: &Path| assert_refused(folder, ErrorKind::ResourceBusy, "another spool");
    if let Some(folder) = child_folder() {
        return assert_busy(&folder);
    }
    let folder = folder();
    let spool = open_unfed(&folder).unwrap();
    assert_busy(folder.path());
    assert!(child(folder.path()).output().unwrap().status.success());
    save(&spool, [record(1, 8)]);
    drop(spool);
    assert_eq!(ids(&drain(&folder)), [1]);
}

#[test]
fn a_file_where_the_folder_should_be_is_left_alone() {
    let folder = folder();
    let file = folder.path().join("file");
    fs::write(&file, "mine").unwrap();
    assert_refused(&file, ErrorKind::NotADirectory, "not a directory");
    #[cfg(unix)]
    assert_refused(
        &file.join("below"),
        ErrorKind::NotADirectory,
        "Not a directory",
    );
    assert_eq!(fs::read(file).unwrap(), b"mine");
}

#[test]
fn a_limit_of_zero_is_refused() {
    let folder = folder();
    assert_eq!(
        Spool::open(&folder, 0, nowhere()).unwrap_err().kind(),
        ErrorKind::InvalidInput
    );
    assert!(files(&folder).is_empty());
}

#[cfg(unix)]
#[test]
#[allow(unsafe_code)]
fn no_permission_is_an_error() {
    use std::os::unix::fs::PermissionsExt;
    alone(|_| {
        // SAFETY: it takes no pointer. It fails for all but root, whom no mode would stop.
        unsafe { libc::setuid(65534) };
        let folder = tempfile::tempdir_in("/tmp").unwrap();
        let spool = folder.path().join("spool");
        let deny = |path: &Path, mode| {
            let old = fs::metadata(path).unwrap().permissions();
            fs::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap();
            assert_refused(&spool, ErrorKind::PermissionDenied, "denied");
            fs::set_permissions(path, old).unwrap();
        };
        deny(folder.path(), 0o500);
        save(&open_unfed(&spool).unwrap(), [record(1, 8)]);
        deny(&spool, 0);
        deny(&spool.join("lock"), 0o400);
        deny(&spool.join(STORE), 0o400);
        deny(&spool.join(STORE), 0);
        assert_eq!(ids(&drain(spool)), [1]);
    });
}

#[cfg(unix)]
#[test]
#[allow(unsafe_code)]
fn files_are_private_whatever_the_umask() {
    use std::os::unix::fs::PermissionsExt;
    alone(|folder| {
        // SAFETY: it takes no pointer.
        unsafe { libc::umask(0) };
        let folder = folder.join("a/b");
        save(&open_unfed(&folder).unwrap(), [vec![1]]);
        let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
        assert_eq!([&folder, folder.parent().unwrap()].map(mode), [0o700; 2]);
        assert_eq!(
            Vec::from_iter(files(&folder).keys().map(|it| mode(it))),
            [0o600; 2]
        );
    });
}
