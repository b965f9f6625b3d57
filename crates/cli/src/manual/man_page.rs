//! mpiexec's help and the settings, in roff.

use rankwire_launch::FULL_HELP;
use rankwire_settings::{Settings, TABLE};

use super::entry;

pub fn mpiexec() -> String {
    let version = env!("CARGO_PKG_VERSION");
    let mut page = format!(".TH MPIEXEC 1 \"\" \"Rankwire {version}\"\n.nh\n.ad l\n");
    page += ".SH NAME\nmpiexec, mpirun \\- run an MPI job\n.SH SYNOPSIS\n";
    let (usage, rest) = FULL_HELP.split_once("\n\n").unwrap_or_default();
    for line in usage.lines() {
        page += &format!("{}\n.br\n", escape(line.trim_start_matches("Usage:").trim()));
    }
    page += ".SH DESCRIPTION\n";
    for line in rest.lines() {
        page += &match (entry(line), line.strip_suffix(':')) {
            (Some((term, meaning)), _) => tagged(term, meaning),
            (_, Some(heading)) => format!(".SH {}\n", heading.to_uppercase()),
            _ if line.is_empty() => ".PP\n".into(),
            _ => format!("{}\n", escape(line.trim())),
        };
    }
    page += ".SH ENVIRONMENT\n";
    for setting in TABLE {
        let names = [&[setting.name], setting.aliases].concat().join(", ");
        let (kind, default) = (setting.kind, setting.show(&Settings::default()));
        page += &tagged(&names, &format!("{} Takes {kind}. Default: {default}.", setting.help()));
    }
    page
}

fn tagged(term: &str, meaning: &str) -> String {
    format!(".TP\n\\fB{}\\fR\n{}\n", escape(term), escape(meaning))
}

/// The first escape keeps a leading dot from being a request.
fn escape(text: &str) -> String {
    format!("\\&{}", text.replace('\\', "\\e").replace('-', "\\-").replace('`', ""))
}
