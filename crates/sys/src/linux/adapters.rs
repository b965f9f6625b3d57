//! What the kernel says about adapters and interfaces. None of it loads libfabric.

use std::fs;
use std::path::{Path, PathBuf};

/// Whether the machine has an RDMA adapter with a port that is up.
pub fn has_adapter() -> bool {
    has_adapter_in(Path::new("/sys/class"))
}

fn has_adapter_in(classes: &Path) -> bool {
    let is_up =
        |port: PathBuf| fs::read_to_string(port.join("state")).is_ok_and(|state| state.contains("ACTIVE"));
    // Soft-RoCE and soft-iWARP have no device behind them.
    let is_usable =
        |adapter: PathBuf| adapter.join("device").exists() && entries(adapter.join("ports")).any(is_up);
    entries(classes.join("infiniband")).any(is_usable) || entries(classes.join("cxi")).next().is_some()
}

fn entries(directory: PathBuf) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}

pub fn is_bridge(interface: &str) -> bool {
    Path::new("/sys/class/net").join(interface).join("bridge").exists()
}

pub fn has_default_route(interface: &str) -> bool {
    let routes = fs::read_to_string("/proc/net/route").unwrap_or_default();
    routes.lines().any(|route| route.split_whitespace().take(2).eq([interface, "00000000"]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_real_adapters_that_are_up_count() {
        let finds_one = |files: &[(&str, &str)]| {
            let classes = std::env::temp_dir().join(format!("rankwire-{:x}", crate::host::random()));
            for (name, text) in files {
                fs::create_dir_all(classes.join(name).parent().unwrap()).unwrap();
                fs::write(classes.join(name), text).unwrap();
            }
            let found = has_adapter_in(&classes);
            fs::remove_dir_all(classes).unwrap();
            found
        };
        let (device, state) = (("infiniband/a/device", ""), "infiniband/a/ports/1/state");
        assert!(finds_one(&[device, (state, "4: ACTIVE\n")]));
        assert!(!finds_one(&[device, (state, "1: DOWN\n")]));
        assert!(!finds_one(&[(state, "4: ACTIVE\n")]));
        assert!(finds_one(&[("cxi/cxi0/device", "")]));
    }
}
