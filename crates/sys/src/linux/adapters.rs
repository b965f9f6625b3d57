//! What the kernel says about adapters and interfaces. None of it loads libfabric.

use std::fs;
use std::path::{Path, PathBuf};

use super::sysfs::read_list;

const CLASSES: &str = "/sys/class";

/// What is known of an adapter. Either may be missing.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Adapter {
    /// Those on its NUMA node.
    pub near_cpus: Vec<usize>,
    /// Of its fastest port, in Gbit/s.
    pub rate: u32,
}

impl Adapter {
    pub fn named(name: &str) -> Adapter {
        Adapter::named_in(Path::new(CLASSES), name)
    }

    fn named_in(classes: &Path, name: &str) -> Adapter {
        let mut places = ["infiniband", "cxi", "net"].into_iter().map(|class| classes.join(class).join(name));
        let Some(adapter) = places.find(|place| place.exists()) else { return Adapter::default() };
        let rate = |port: PathBuf| {
            fs::read_to_string(port.join("rate")).ok()?.split([' ', '.']).next()?.parse().ok()
        };
        Adapter {
            near_cpus: read_list(&adapter.join("device/local_cpulist").to_string_lossy()),
            rate: entries(adapter.join("ports")).filter_map(rate).max().unwrap_or(0),
        }
    }
}

/// Whether the machine has an RDMA adapter with a port that is up.
pub fn has_adapter() -> bool {
    has_adapter_in(Path::new(CLASSES))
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

    fn among<R>(files: &[(&str, &str)], look: impl FnOnce(&Path) -> R) -> R {
        let classes = std::env::temp_dir().join(format!("rankwire-{:x}", crate::host::random()));
        for (name, text) in files {
            fs::create_dir_all(classes.join(name).parent().unwrap()).unwrap();
            fs::write(classes.join(name), text).unwrap();
        }
        let found = look(&classes);
        fs::remove_dir_all(classes).unwrap();
        found
    }

    #[test]
    fn an_adapter_has_its_cpus_and_its_rate() {
        let files = [
            ("infiniband/a/device/local_cpulist", "2-3,6\n"),
            ("infiniband/a/ports/1/rate", "2.5 Gb/sec (1X SDR)\n"),
            ("infiniband/a/ports/2/rate", "200 Gb/sec (4X HDR)\n"),
            ("cxi/cxi1/device/local_cpulist", "8\n"),
        ];
        let found = among(&files, |classes| ["a", "cxi1", "b"].map(|name| Adapter::named_in(classes, name)));
        assert_eq!(
            found.map(|it| (it.near_cpus, it.rate)),
            [(vec![2, 3, 6], 200), (vec![8], 0), (vec![], 0)]
        );
    }

    #[test]
    fn only_real_adapters_that_are_up_count() {
        let finds_one = |files: &[(&str, &str)]| among(files, has_adapter_in);
        let (device, state) = (("infiniband/a/device", ""), "infiniband/a/ports/1/state");
        assert!(finds_one(&[device, (state, "4: ACTIVE\n")]));
        assert!(!finds_one(&[device, (state, "1: DOWN\n")]));
        assert!(!finds_one(&[(state, "4: ACTIVE\n")]));
        assert!(finds_one(&[("cxi/cxi0/device", "")]));
    }
}
