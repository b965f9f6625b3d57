//! The files under `share`: mpiexec's man page, and completions. All are made from the help texts.

mod completions;
mod man_page;

use anyhow::Result;
use clap_complete::Shell;

/// Each with its directory under `share` and its name. Shells and `man` find these beside a `bin` on the path.
pub fn files(mut rankwire: clap::Command) -> Result<Vec<(&'static str, String, String)>> {
    let mut files = vec![
        ("man/man1", "mpiexec.1".into(), man_page::mpiexec()),
        ("man/man1", "mpirun.1".into(), ".so man1/mpiexec.1\n".into()),
    ];
    for (shell, directory, pattern, mpiexec) in [
        (Shell::Bash, "bash-completion/completions", "NAME", completions::bash()),
        (Shell::Zsh, "zsh/site-functions", "_NAME", completions::zsh()),
        (Shell::Fish, "fish/vendor_completions.d", "NAME.fish", completions::fish()),
    ] {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut rankwire, "rankwire", &mut script);
        files.push((directory, pattern.replace("NAME", "rankwire"), String::from_utf8(script)?));
        for name in ["mpiexec", "mpirun"] {
            files.push((directory, pattern.replace("NAME", name), mpiexec.replace("@NAME@", name)));
        }
    }
    Ok(files)
}

/// An indented line of mpiexec's help: a term, two spaces or more, and what it means.
fn entry(line: &str) -> Option<(&str, &str)> {
    let (term, meaning) = line.strip_prefix("  ").filter(|rest| !rest.starts_with(' '))?.split_once("  ")?;
    Some((term, meaning.trim_start()))
}
