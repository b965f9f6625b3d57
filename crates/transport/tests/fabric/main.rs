//! Real libfabric endpoints on the loopback interface, which one thread polls in turn.
//!
//! libfabric reads `FI_PROVIDER` once, so each test runs itself again for each provider. If the variable
//! is set already, it runs on that provider alone.
#![cfg(not(loom))]

mod endings;
mod job;
mod one_sided;
mod opening;
mod traffic;

use std::process::Command;

use rankwire_transport::fabric::libfabric::Offer;

/// In libfabric 1.17 `tcp` means `tcp;ofi_rxm`, and `net` is what later releases call `tcp`.
const OVER_TCP: &[&str] = &["tcp", "tcp;ofi_rxm", "net"];
const ALL: &[&str] = &["tcp", "tcp;ofi_rxm", "net", "sockets", "udp;ofi_rxd"];

fn on_providers(providers: &[&str], test: impl FnOnce()) {
    if std::env::var_os("FI_PROVIDER").is_some() {
        return test();
    }
    let thread = std::thread::current();
    let has_net = Offer::all().unwrap().iter().any(|offer| offer.provider == "net");
    for provider in providers.iter().filter(|&&provider| provider != "net" || has_net) {
        let mut command = Command::new(std::env::current_exe().unwrap());
        let outcome =
            command.args(["--exact", thread.name().unwrap()]).env("FI_PROVIDER", provider).output().unwrap();
        let [out, err] = [&outcome.stdout, &outcome.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        assert!(
            outcome.status.success() && out.contains(" 1 passed"),
            "on {provider}, {}:\n{out}{err}",
            outcome.status
        );
    }
}
