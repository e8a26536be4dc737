//! The kernel driver and its GPUs.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{Access, access};
use rustix::io::Errno;

use super::finding::Finding;

/// `root` is the root of the file system.
pub(super) fn check(root: &Path) -> Vec<Finding> {
    let kfd = root.join("dev/kfd");
    let driver = device("driver", &kfd).unwrap_or_else(|| Finding::works("driver", kfd.display()));
    let nodes = fs::read_dir(root.join("sys/class/kfd/kfd/topology/nodes")).into_iter().flatten();
    let mut nodes: Vec<(u32, String)> = nodes
        .filter_map(|node| {
            let node = node.ok()?;
            // Reading fails for a GPU that a container or Slurm withholds.
            let properties = fs::read_to_string(node.path().join("properties")).ok()?;
            Some((node.file_name().to_str()?.parse().ok()?, properties))
        })
        .collect();
    nodes.sort_unstable();
    let (usable, mut unusable): (Vec<_>, Vec<_>) = (nodes.iter())
        .filter_map(|(_, properties)| gpu(root, properties))
        .partition(|gpu| gpu.verdict == super::Verdict::Works);
    // A job is often given only some of a machine's GPUs.
    if !usable.is_empty() {
        unusable.clear();
    } else if unusable.is_empty() {
        let fix = "use a machine with an AMD GPU; `roctap demo` and --ucx-trace need none";
        unusable.push(Finding::fails("GPU", "the driver lists none", fix));
    }
    [driver].into_iter().chain(usable).chain(unusable).collect()
}

/// `None` for a CPU.
fn gpu(root: &Path, properties: &str) -> Option<Finding> {
    let numbers: HashMap<&str, u64> = (properties.lines())
        .filter_map(|line| line.split_once(' '))
        .filter_map(|(key, value)| Some((key, value.parse().ok()?)))
        .collect();
    let number = |key| numbers.get(key).copied().unwrap_or(0);
    let (target, pci) = (number("gfx_target_version"), number("location_id"));
    if number("simd_count") == 0 {
        return None;
    }
    let architecture = format!("gfx{}{:x}{:x}", target / 10_000, target / 100 % 100, target % 100);
    let address =
        format!("{:04x}:{:02x}:{:02x}.{}", number("domain"), pci >> 8, pci >> 3 & 0x1f, pci & 7);
    let node = root.join(format!("dev/dri/renderD{}", number("drm_render_minor")));
    device("GPU", &node).or(Some(Finding::works("GPU", format!("{architecture} at {address}"))))
}

/// What keeps this user from a device file, if anything does.
fn device(subject: &'static str, path: &Path) -> Option<Finding> {
    let cause = access(path, Access::READ_OK | Access::WRITE_OK).err()?;
    let fix = match (cause, path.metadata()) {
        (Errno::ACCESS, Ok(file)) => format!(
            "join its group and log in again: sudo usermod -aG $(stat -c %G {}) $USER; \
             for a container, pass --group-add {}",
            path.display(),
            file.gid()
        ),
        _ => "load the driver: sudo modprobe amdgpu; \
              for a container, pass --device /dev/kfd --device /dev/dri"
            .into(),
    };
    Some(Finding::fails(subject, format!("{}: {cause}", path.display()), fix))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_the_gpus_that_can_be_opened() {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        };
        let report = || check(root.path()).iter().map(ToString::to_string).collect::<String>();
        assert!(report().contains("modprobe amdgpu") && report().contains("lists none"));

        write("dev/kfd", "");
        for (node, simds, target) in [(0, 0, 0), (2, 416, 90010), (10, 1216, 90402), (11, 8, 90402)]
        {
            let properties = format!(
                "simd_count {simds}\ngfx_target_version {target}\nlocation_id 49417\ndomain 1\n\
                 drm_render_minor {}\n",
                128 + node
            );
            write(&format!("sys/class/kfd/kfd/topology/nodes/{node}/properties"), &properties);
        }
        assert_eq!(report().matches("FAIL  GPU").count(), 3);

        write("dev/dri/renderD130", "");
        write("dev/dri/renderD138", "");
        let gpus = "ok    GPU           gfx90a at 0001:c1:01.1\nok    GPU           gfx942 at 0001:c1:01.1\n";
        assert!(report().ends_with(gpus) && !report().contains("FAIL"), "{}", report());
    }
}
