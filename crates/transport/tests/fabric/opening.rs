//! Choosing a provider, and what loading libfabric leaves behind.

use std::fs::read_to_string;
use std::sync::Arc;

use rankwire_settings::Settings;
use rankwire_transport::Secret;
use rankwire_transport::fabric::{Endpoint, has_hardware};

use crate::job::{Job, settings};
use crate::on_providers;

fn refusal(settings: &Settings, only_hardware: bool) -> String {
    let lookup = Arc::new(|_| unreachable!("there is no peer"));
    Endpoint::open(settings, only_hardware, 0, 0, 1, Secret([0; 2]), lookup).err().unwrap().to_string()
}

#[test]
fn a_refusal_says_what_was_asked_for() {
    on_providers(&["tcp"], || {
        assert!(
            refusal(&settings(8), true).contains("no suitable provider for RDMA hardware with FI_PROVIDER=")
        );
        let elsewhere = Settings { iface: Some("nowhere0".into()), ..settings(8) };
        assert!(refusal(&elsewhere, false).contains("no suitable provider on the interface nowhere0"));
        let unknown = Settings { fabric_adapter: Some("mlx5_9".into()), ..settings(8) };
        assert_eq!(refusal(&unknown, false), "RANKWIRE_FABRIC_ADAPTER is mlx5_9, but libfabric has only lo");
    });
}

#[test]
fn libfabric_is_loaded_only_to_open_an_endpoint_and_catches_no_signal() {
    on_providers(&["tcp"], || {
        let is_loaded = || read_to_string("/proc/self/maps").unwrap().contains("libfabric");
        let caught = || {
            let status = read_to_string("/proc/self/status").unwrap();
            let mask = status.lines().find_map(|line| line.strip_prefix("SigCgt:")).unwrap();
            // The C library has some of the later signals for itself.
            u64::from_str_radix(mask.trim(), 16).unwrap() & 0x7fff_ffff
        };
        let before = caught();
        has_hardware();
        assert!(!is_loaded());
        Job::new(2, &settings(8)).greet();
        assert!(is_loaded() && caught() == before);
    });
}
