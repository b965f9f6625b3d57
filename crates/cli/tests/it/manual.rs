//! The help texts, the man page and the completions.

use crate::support::{Run, shell, tool};

#[test]
fn man_finds_the_page_beside_the_path() {
    let page = shell("MANWIDTH=200 man --warnings mpirun").succeeds().stdout;
    for part in ["SYNOPSIS", "-bind-to UNIT", "EXIT STATUS", "RANKWIRE_EAGER_LIMIT", "node[01-04]"] {
        assert!(page.contains(part), "{part} is missing from {page}");
    }
}

/// What bash offers at the end of the line.
fn bash_offers(line: &str) -> Vec<String> {
    let script = r#"cd "$TREE"; bash -c '. share/bash-completion/completions/mpiexec; COMP_LINE=$0 COMP_POINT=${#0}
        COMP_WORDS=("${0##* }") COMP_CWORD=0; _rankwire_mpiexec; printf "%s\n" "${COMPREPLY[@]}"' "$1""#;
    shell(script).arg(line).succeeds().sorted_lines().into_iter().map(String::from).collect()
}

#[test]
fn bash_completes_options_values_and_files() {
    for (line, offers) in [
        ("mpiexec -n 4 -bi", &["-bind-to"][..]),
        ("mpiexec --bi", &["--bind-to"]),
        ("mpiexec -env A=1 -bind-to n", &["none", "numa"]),
        ("mpiexec -env A 1 -wdir inc", &["include"]),
        ("mpiexec -n 2 bin/mpir", &["bin/mpirun"]),
        ("mpiexec app -bi", &[""]),
        ("mpiexec app : -bi", &["-bind-to"]),
    ] {
        assert_eq!(bash_offers(line), offers, "{line}");
    }
}

#[test]
fn mpiexec_knows_every_option_that_is_offered() {
    let options = bash_offers("mpiexec -");
    assert!(options.len() > 30, "{options:?}");
    for option in options {
        let outcome = tool("mpiexec").arg(option).run();
        assert!(!outcome.stderr.contains("unknown option"), "{outcome}");
    }
}

#[test]
fn fish_completes_both_commands() {
    let script = r#"HOME=$(mktemp -d); trap 'rm -r "$HOME"' EXIT; export HOME
        fish --no-config -c 'for file in $TREE/share/fish/*/*; source $file; end
            complete -C "mpirun -bind-to so"; complete -C "rankwire insta"' | cut -f1"#;
    assert_eq!(shell(script).succeeds().stdout, "socket\ninstall\n");
}

#[test]
fn zsh_completes_both_commands() {
    let script = r#"zsh -f "$C/../projects/complete.zsh" 'mpiexec -n 2 -bind-t' 'mpirun -bind-to soc' 'rankwire insta'"#;
    let lines = shell(script).env("TERM", "dumb").succeeds().stdout;
    assert_eq!(lines, "mpiexec -n 2 -bind-to\nmpirun -bind-to socket\nrankwire install\n");
}
