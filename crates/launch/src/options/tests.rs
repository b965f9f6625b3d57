use super::*;

fn read(line: &str) -> Result<Request, String> {
    parse(line.split_whitespace().map(OsString::from).collect()).map_err(|error| error.to_string())
}

#[test]
fn spellings_mean_the_same() {
    let wanted = read("-n 4 -env A 1 -bind-to core -timeout 60 -l app").unwrap();
    for line in [
        "-np 4 -env A=1 --bind-to core --timeout 1m -prepend-rank app",
        "--np=4 --env A 1 --bind-to=CORE --timeout=60s --tag-output -- app",
        "-n4 --oversubscribe --allow-run-as-root --env=A=1 -bind-to core -timeout 60 --l app",
    ] {
        assert_eq!(read(line).unwrap(), wanted, "{line}");
    }
}

#[test]
fn hosts_have_both_launchers_spellings() {
    for (hydra, open_mpi) in [
        ("-hosts a,b:2 -ppn 3 app", "-H a --host b:2 -N 3 app"),
        ("-f list -ppn 3 app", "--hostfile list --map-by ppr:3:node app"),
        ("-machinefile list -ppn 3 app", "-hostfile list -npernode 3 --map-by slot:OVERSUBSCRIBE app"),
    ] {
        assert_eq!(read(hydra).unwrap(), read(open_mpi).unwrap());
    }
}

#[test]
fn no_name_is_in_the_table_twice() {
    let mut names = std::collections::BTreeSet::new();
    for name in table::TABLE.iter().flat_map(|(.., rows)| *rows).flat_map(Row::names) {
        assert!(names.insert(name), "{name}");
    }
}

#[test]
fn every_synonym_means_what_the_help_says() {
    let rows = table::TABLE.iter().flat_map(|(.., rows)| *rows);
    for row in rows.filter(|row| matches!(row.2, Action::Synonym)) {
        let placeholder = row.placeholders().next();
        let value = match placeholder {
            None => "",
            Some("RULE") => "2:numa",
            Some("KIND") => "fork",
            Some("HANDLER") => "mpi_errors_return",
            Some("NAME=VALUE") => "A=1",
            Some(_) => "2",
        };
        let meaning = placeholder.map_or(row.1.into(), |placeholder| row.1.replace(placeholder, value));
        for name in row.names() {
            assert_eq!(
                read(&format!("--{name} {value} app")).unwrap(),
                read(&format!("{meaning} app")).unwrap()
            );
        }
    }
}

#[test]
fn soft_counts_give_the_largest_that_is_allowed() {
    for (line, count) in
        [("-n 9 -soft 2:10:2,7", 8), ("-soft 10:1:-3 -n 6", 4), ("-soft 0:5", 5), ("-n 2 -soft -1,1,3", 1)]
    {
        assert_eq!(read(&format!("{line} app")), read(&format!("-n {count} app")), "{line}");
    }
}

#[test]
fn words_after_the_program_are_its_own() {
    let Ok(Request::Job(options)) = read("-n 2 a -n 3 --help -- : b") else { panic!() };
    let [first, second] = &options.sections[..] else { panic!() };
    assert_eq!((first.ranks, second.ranks), (Some(2), None));
    assert_eq!(first.command, ["a", "-n", "3", "--help", "--"]);
    assert_eq!(second.command, ["b"]);
}

#[test]
fn a_colon_within_argc_is_an_argument() {
    for line in ["-argc 3 a : : : b", "-argc 3 -- a : : : b"] {
        let Ok(Request::Job(options)) = read(line) else { panic!() };
        let commands: Vec<_> = options.sections.iter().map(|section| &section.command[..]).collect();
        assert_eq!(commands, [&["a", ":", ":"][..], &["b"]]);
    }
}

#[test]
fn mistakes_are_named() {
    for (line, problem) in [
        ("", "no program to run"),
        ("a :", "no program to run"),
        ("-n 2 : a", "a section has no program"),
        ("--", "no program follows"),
        ("-n", "-n needs a value"),
        ("-np 0 a", r#"-np needs a number of ranks from 1 up, not "0""#),
        ("-n ./a", r#"not "./a""#),
        ("-n 3000000000 a", r#"not "3000000000""#),
        ("-env A", "-env needs a value"),
        ("-x =1 a", "-x needs a variable's name"),
        ("--oversubscribe=no a", "--oversubscribe takes no value"),
        ("-bind-to rack a", r#"not "rack""#),
        ("-hosts a,-b c", r#"-hosts: "-b" is not a host name"#),
        ("-map-by rack a", "-map-by needs slot"),
        ("-ppn 0 a", "-ppn needs a number"),
        ("-launcher pigeon a", "ssh, slurm, lsf, sge, flux or fork"),
        ("-map-by socket:PE=0 a", "-map-by needs"),
        ("-map-by ppr:2 a", "-map-by needs"),
        ("-bind-to user:0,,1 a", "-bind-to needs"),
        ("-cpu-list 0-99999999999 a", "-cpu-list needs"),
        ("-npersocket x a", "-npersocket stands for -map-by ppr:COUNT:socket, and -map-by needs"),
        ("-n 3 -soft 4:8 a", "-soft needs"),
        ("-outfile-pattern %t a", "-outfile-pattern needs"),
        ("--mca btl", "--mca needs a value"),
        ("--xterm 0 a", "--xterm is not supported; use -gdb-rank, or give the rank a section"),
        ("-wave 1 a", "unknown option -wave"),
        ("-frob a", "unknown option -frob"),
        ("- a", "unknown option -"),
        ("-configfile f a", "not both"),
    ] {
        let error = read(line).unwrap_err();
        assert!(error.contains(problem), "{line}: {error}");
    }
}
