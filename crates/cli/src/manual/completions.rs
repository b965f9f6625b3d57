//! Completions of mpiexec's options, for the command `@NAME@`. clap knows no long options with one dash.

use rankwire_launch::HELP;

use super::entry;

struct Flag {
    name: &'static str,
    /// The placeholders of its values.
    values: Vec<&'static str>,
    meaning: &'static str,
}

enum Offer {
    Files,
    Directories,
    Hosts,
    Words(&'static str),
}

fn offer(placeholder: &str) -> Offer {
    match placeholder {
        "FILE" | "CMD" => Offer::Files,
        "DIRECTORY" | "DIRECTORIES" => Offer::Directories,
        "LIST" => Offer::Hosts,
        "UNIT" => Offer::Words("none hwthread core l3cache numa socket"),
        "KIND" => Offer::Words("ssh slurm fork"),
        "RULE" => Offer::Words("slot node socket numa l3cache core hwthread"),
        "ORDER" => Offer::Words("fill span node"),
        _ => Offer::Words(""),
    }
}

fn flags() -> impl Iterator<Item = Flag> {
    HELP.lines().filter_map(entry).filter(|(term, _)| term.starts_with('-')).flat_map(|(term, meaning)| {
        let (names, values): (Vec<_>, _) = term.split(' ').partition(|word| word.starts_with('-'));
        names.into_iter().map(move |name| Flag {
            name: name.trim_end_matches(','),
            values: values.clone(),
            meaning,
        })
    })
}

pub fn bash() -> String {
    let (mut counts, mut offers) = (String::new(), String::new());
    for Flag { name, values, .. } in flags() {
        counts += &format!("[{name}]={} ", values.len());
        let Some(placeholder) = values.first() else { continue };
        let action = match offer(placeholder) {
            Offer::Files => "-f".into(),
            Offer::Directories => "-d".into(),
            Offer::Hosts => "-A hostname".into(),
            Offer::Words(words) => format!("-W '{words}'"),
        };
        offers += &format!("        {name}) offer=({action}) ;;\n");
    }
    include_str!("../../embedded/completion.bash").replace("@COUNTS@", &counts).replace("@OFFERS@\n", &offers)
}

pub fn zsh() -> String {
    let mut script = "#compdef @NAME@\n_arguments -S -A '-*'".to_owned();
    for Flag { name, values, meaning } in flags() {
        let mut spec = format!("*{name}[{}]", meaning.replace('[', "\\[").replace(']', "\\]"));
        for placeholder in values {
            spec += &match offer(placeholder) {
                Offer::Files => format!(":{placeholder}:_files"),
                Offer::Directories => format!(":{placeholder}:_directories"),
                Offer::Hosts => format!(":{placeholder}:_hosts"),
                Offer::Words(words) => format!(":{placeholder}:({words})"),
            };
        }
        script += &format!(" \\\n    '{}'", spec.replace('\'', r"'\''"));
    }
    script + " \\\n    '*::program:_normal'\n"
}

pub fn fish() -> String {
    let line = |Flag { name, values, meaning }| {
        let action = match values.first().map(|placeholder| offer(placeholder)) {
            None => String::new(),
            Some(Offer::Files) => "-r".into(),
            Some(Offer::Directories) => "-xa '(__fish_complete_directories)'".into(),
            Some(Offer::Hosts) => "-xa '(__fish_print_hostnames)'".into(),
            Some(Offer::Words(words)) => format!("-xa '{words}'"),
        };
        format!("complete -c @NAME@ -o {} -d '{}' {action}\n", &name[1..], meaning.replace('\'', r"\'"))
    };
    flags().map(line).collect()
}
