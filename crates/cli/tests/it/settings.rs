//! Settings, as `rankwire info` and mpiexec treat them.

use rankwire_settings::TABLE;

use crate::support::{Run, compile, mpiexec, shell, tool};

#[test]
fn info_lists_every_setting_with_its_present_value() {
    let variables =
        [("MPICH_SHMQSIZE", "64k"), ("RANKWIRE_EAGER_LIMIT", "1MiB"), ("MPICH_LONGVLONGTHRESH", "1")];
    let info = tool("rankwire").arg("info").envs(variables).succeeds().stdout;
    assert!(info.starts_with(concat!("Rankwire ", env!("CARGO_PKG_VERSION"))));
    assert!(info.contains("RANKWIRE_SHM_QUEUE_SIZE = 64 KiB (default"), "{info}");
    assert!(info.contains("RANKWIRE_EAGER_LIMIT = 1 MiB (default"), "{info}");
    for setting in TABLE {
        assert!(info.contains(setting.name) && setting.aliases.iter().all(|alias| info.contains(alias)));
    }
}

#[test]
fn a_bad_value_in_any_section_stops_the_job_before_it_starts() {
    for script in [
        "MPI_BUF_THRESH=lots mpiexec -n 4 echo",
        "mpiexec -genv MPI_BUF_THRESH lots -n 4 echo",
        "mpiexec -n 2 echo : -env MPI_BUF_THRESH lots echo",
    ] {
        assert_eq!(shell(script).fails(2, r#"MPI_BUF_THRESH="lots" is not a number"#).stdout, "");
    }
    shell("RANKWIRE_SHM_RINGS=65 rankwire info").fails(1, r#"RANKWIRE_SHM_RINGS="65""#);
}

#[test]
fn an_unknown_name_is_warned_of_once() {
    let hello = compile("hello.c");
    let outcome = mpiexec(2, &hello).arg(":").arg(&hello).env("RANKWIRE_EAGRE_LIMIT", "1").run();
    let warning =
        "mpiexec: warning: RANKWIRE_EAGRE_LIMIT is not a setting; the nearest is RANKWIRE_EAGER_LIMIT\n";
    assert_eq!((outcome.status, &*outcome.stderr), (0, warning));
}
