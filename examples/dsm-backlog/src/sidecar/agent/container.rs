//! The headers by which the agent knows this process's container, and adds its tags.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Linux gives the host's cgroup namespace this inode.
const HOST_NAMESPACE: u64 = 0xefff_fffb;

/// None outside a container. `root` is where `proc` and `sys` are.
pub(super) fn headers(root: &Path) -> Vec<(&'static str, String)> {
    let listing = fs::read_to_string(root.join("proc/self/cgroup")).unwrap_or_default();
    // Each line is `NUMBER:CONTROLLERS:PATH`.
    let cgroups = || (listing.lines()).filter_map(|line| line.split_once(':')?.1.split_once(':'));
    if let Some(id) = cgroups().find_map(|(_, path)| container_id(path)) {
        return vec![
            ("Datadog-Container-ID", id.to_owned()),
            ("Datadog-Entity-ID", format!("ci-{id}")),
        ];
    }
    // A cgroup namespace hides the id, but the agent can look it up from the cgroup's inode.
    let inode = |path: &str| Some(fs::metadata(root.join(path)).ok()?.ino());
    if inode("proc/self/ns/cgroup").is_none_or(|namespace| namespace == HOST_NAMESPACE) {
        return Vec::new();
    }
    // Version 1's memory controller, or else version 2, which has no name.
    let node = ["memory", ""].into_iter().find_map(|controller| {
        let (_, path) = cgroups().find(|cgroup| cgroup.0 == controller)?;
        inode(&format!("sys/fs/cgroup/{controller}{path}"))
    });
    Vec::from_iter(node.map(|inode| ("Datadog-Entity-ID", format!("in-{inode}"))))
}

/// The id of the innermost container on a cgroup's path.
fn container_id(path: &str) -> Option<&str> {
    let mut ids = path.rsplit(['/', ':']).map(id_ending);
    // Podman, or systemd in a container, puts processes below the container's own cgroup. Only the
    // long form counts there: a UUID further up is a pod's.
    ids.next()?
        .or_else(|| ids.flatten().find(|id| id.len() == 64))
}

/// The id that ends a cgroup's name, known by the lengths of its groups of hexadecimal digits.
fn id_ending(name: &str) -> Option<&str> {
    let name = name.strip_suffix(".scope").unwrap_or(name);
    let lengths: Vec<usize> = (name.rsplit(['-', '_']))
        .take_while(|group| group.bytes().all(|byte| byte.is_ascii_hexdigit()))
        .map(str::len)
        .collect();
    let len = match lengths[..] {
        // Docker, containerd and CRI-O.
        [64, ..] => 64,
        // A UUID, or Cloud Foundry's shorter form.
        [last @ (4 | 12), 4, 4, 4, 8, ..] => 24 + last,
        // A task on Fargate, and a number.
        [number, 32, ..] if number > 0 => 33 + number,
        _ => return None,
    };
    Some(&name[name.len() - len..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_runtime_has_its_id_found() {
        let (long, task) = ("0f".repeat(32), "a1".repeat(16) + "-42");
        let uuid = "0a1b2c3d-0000-1111-2222-333344445555";
        for (before, id, after) in [
            ("/docker/", &*long, ""),
            ("/kubepods.slice/cri-containerd-", &long, ".scope"),
            ("/system.slice/pod.slice:cri-containerd:", &long, ""),
            ("/machine.slice/libpod-", &long, ".scope/container"),
            ("/libpod_parent/libpod-", &long, "/container/init.scope"),
            ("/ecs/task/", &task, ""),
            ("/", uuid, ""),
            ("/garden/", &uuid[..28], ""),
        ] {
            assert_eq!(container_id(&[before, id, after].concat()), Some(id));
        }
        assert_eq!(container_id(&format!("/kubepods/{uuid}/other")), None);
        for path in ["/", "/user.slice/session-2.scope", "/é-1", &long[1..]] {
            assert_eq!(container_id(path), None);
        }
    }

    #[test]
    fn the_id_is_sent_if_it_shows_and_the_inode_if_it_is_hidden() {
        let root = std::env::temp_dir().join(crate::testing::unique_name().to_string());
        assert_eq!(headers(&root), []);
        for directory in ["proc/self/ns/cgroup", "sys/fs/cgroup"] {
            fs::create_dir_all(root.join(directory)).unwrap();
        }
        let headers_for = |listing: &str| {
            fs::write(root.join("proc/self/cgroup"), listing).unwrap();
            Vec::from_iter(headers(&root).iter().map(|(k, v)| format!("{k}: {v}")))
        };
        let inode = fs::metadata(root.join("sys/fs/cgroup")).unwrap().ino();
        assert_eq!(
            headers_for("0::/\n"),
            [format!("Datadog-Entity-ID: in-{inode}")]
        );
        let id = "7".repeat(64);
        assert_eq!(
            headers_for(&format!("2:cpu:/\n1:memory:/docker/{id}\n")),
            [
                format!("Datadog-Container-ID: {id}"),
                format!("Datadog-Entity-ID: ci-{id}")
            ]
        );
        fs::remove_dir_all(root).unwrap();
    }
}
