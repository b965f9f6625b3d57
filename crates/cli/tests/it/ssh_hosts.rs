//! Shell scripts that run on n1, one of three hosts with real ssh between them.

use std::process::Command;

use crate::support::{shell, testbed};

/// What every script can use. Ranks that only have to stay alive run `$IDLE`.
const PRELUDE: &str = r#"
cd
IDLE='tail -f /dev/null'
WHERE='echo $PMI_RANK $(hostname)'
await() { until eval "$1"; do sleep 0.02; done; }
count() { cat /proc/[0-9]*/stat 2>/dev/null | grep -cE "^[0-9]+ \(($1)\) ${2:-[^Z]}" || true; }
await_count() { await "[ \$(count '$2' $3) = $1 ]"; }
leftovers() { count 'tail|yes|hosts|quitter|ssh|srun|mpiexec|rankwire.*'; }
await_no_leftovers() { await '[ $(leftovers) = 0 ]'; }
"#;

pub fn on_hosts(script: &str) -> Command {
    in_testbed("ssh-hosts", script)
}

/// The same hosts, with a Slurm that has four slots on each.
pub fn on_slurm_hosts(script: &str) -> Command {
    in_testbed("slurm-hosts", script)
}

fn in_testbed(name: &str, script: &str) -> Command {
    let mut command = shell(r#"exec "$@""#);
    command.arg(testbed(name)).args(["sh", "-ec", &format!("{PRELUDE}{script}"), "sh"]);
    command
}
