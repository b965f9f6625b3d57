//! Writes mpiexec's help from the table of options.

use std::sync::LazyLock;

use super::table::{Action, Audience, Row, TABLE};

/// What `mpiexec -help` prints. The completions are made from it.
pub static HELP: LazyLock<String> = LazyLock::new(|| text(&[Audience::All]));
/// The same with other launchers' options, for `-help-all` and the man page.
pub static FULL_HELP: LazyLock<String> = LazyLock::new(|| text(&[Audience::All, Audience::Switchers]));

fn text(audiences: &[Audience]) -> String {
    let mut options = String::new();
    for (audience, heading, rows) in TABLE {
        if audiences.contains(audience) {
            options += &format!("{heading}:\n{}\n", rows.iter().map(line).collect::<String>());
        }
    }
    include_str!("help.txt").replace("@OPTIONS@\n", &options)
}

fn line(Row(term, text, action): &Row) -> String {
    let lead = match action {
        Action::Synonym => "as ",
        _ => "",
    };
    format!("  {term:20}  {lead}{text}\n")
}
