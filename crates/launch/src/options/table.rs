//! Every option: ours, the standard's, and those of Hydra, Intel MPI and Open MPI. It is also the help.

use rankwire_settings::Errhandler;

use super::checkpoint::{self, Choice, Sequel};
use super::flag::Flag;
use super::placement::{BINDINGS, MAPPINGS, ORDERS, bind_to, map_by, rank_by};
use super::values::{seconds, universe_size};
use super::{Inherit, Options, Parser, Request, Section};
use crate::hosts::Source;
use crate::input::Readers;
use crate::launcher::Method;
use crate::numbers::{parse_count, parse_list};
use crate::style::{MANNERS, PATTERN, Pattern};

/// The names with a placeholder for each value, the text in the help, and what happens.
pub struct Row(pub &'static str, pub &'static str, pub Action);

pub enum Action {
    Switch(fn(&mut Options)),
    ForJob(fn(&mut Options, &mut Flag<'_, '_>) -> Result<(), String>),
    ForSection(fn(&mut Section, &mut Flag<'_, '_>) -> Result<(), String>),
    ForParser(fn(&mut Parser, &mut Section, &mut Flag<'_, '_>) -> Result<(), String>),
    Question(fn() -> Request),
    /// The text is the option that it stands for, with the same placeholder.
    Synonym,
    /// It asks for what we do anyway.
    Usual,
    Ignored,
    /// The text says what to do instead.
    Refused,
}

#[derive(PartialEq)]
pub enum Audience {
    All,
    Switchers,
    /// Only `rankwire restart` takes these.
    Restart,
}

impl Row {
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.0.split([' ', ',']).filter_map(|word| word.strip_prefix('-'))
    }

    pub fn placeholders(&self) -> impl Iterator<Item = &'static str> {
        self.0.split(' ').filter(|word| !word.starts_with('-'))
    }
}

pub fn find(name: &[u8], is_restart: bool) -> Option<&'static Row> {
    let groups = TABLE.iter().filter(|(audience, ..)| is_restart || *audience != Audience::Restart);
    groups.flat_map(|(.., rows)| *rows).find(|row| row.names().any(|known| known.as_bytes() == name))
}

use Action::{ForJob, ForParser, ForSection, Ignored, Question, Refused, Switch, Synonym, Usual};

const TIME: &str = "a time such as 90, 5m or 2h";
const RANKS: &str = "a number of ranks from 1 up";

#[rustfmt::skip]
pub const TABLE: &[(Audience, &str, &[Row])] = &[
    (Audience::All, "Options for one section", &[
        Row("-n, -np, -c COUNT", "the number of ranks (default: 1, or one for each slot of the hosts)",
            ForSection(|it, flag| flag.parsed(RANKS, parse_count).map(|count| it.ranks = Some(count)))),
        Row("-initial-errhandler HANDLER", "such as mpi_errors_return, in place of mpi_errors_are_fatal",
            ForSection(|it, flag| {
                let known = |name: &str| Errhandler::NAMES.into_iter().find(|known| known.eq_ignore_ascii_case(name));
                let name = flag.parsed(&Errhandler::NAMES.join(" or "), known)?;
                it.variables.set.insert("RANKWIRE_INITIAL_ERRHANDLER".into(), name.into());
                Ok(())
            })),
        Row("-soft COUNTS", "take the largest of these counts that -n allows, such as 1,2:16:2",
            ForSection(|it, flag| flag.value().map(|counts| it.soft = Some(counts.to_string_lossy().into())))),
        Row("-host, -H LIST", "their hosts, such as a,b:4,node[01-04]",
            ForSection(|it, flag| flag.hosts().map(|hosts| it.add_hosts(hosts)))),
        Row("-hosts LIST", "the same, also for the sections that follow",
            ForParser(|it, _, flag| flag.hosts().map(|hosts| it.hosts = Some(Source::List(hosts))))),
        Row("-f, -hostfile, -machinefile FILE", "the same, from a file with lines such as `a:4` or `a slots=4`",
            ForParser(|it, _, flag| flag.value().map(|file| it.hosts = Some(Source::File(file.into()))))),
        Row("-wdir, -wd DIRECTORY", "their working directory",
            ForSection(|it, flag| flag.value().map(|directory| it.directory = Some(directory.into())))),
        Row("-path DIRECTORIES", "where to look for the program before PATH",
            ForSection(|it, flag| flag.value().map(|path| it.search_path = Some(path.into())))),
        Row("-argc COUNT", "take that many words as the command, even if one is `:`",
            ForSection(|it, flag| {
                flag.parsed("a number of words from 1 up", parse_count).map(|count| it.literal_words = count)
            })),
        Row("-env NAME VALUE", "set a variable",
            ForSection(|it, flag| flag.assignment().map(|variable| it.variables.set.extend([variable])))),
        Row("-envlist NAME,...", "pass on only these of mpiexec's variables",
            ForSection(|it, flag| flag.names().map(|names| it.variables.inherit = Some(Inherit::Only(names))))),
        Row("-envexcl NAME,...", "pass on all but these",
            ForSection(|it, flag| flag.names().map(|names| it.variables.inherit = Some(Inherit::AllBut(names))))),
        Row("-envnone", "pass on none of them",
            ForSection(|it, _| { it.variables.inherit = Some(Inherit::Only(Vec::new())); Ok(()) })),
        Row("-envall", "pass on all (the default)",
            ForSection(|it, _| { it.variables.inherit = Some(Inherit::All); Ok(()) })),
    ]),
    (Audience::All, "Options for the whole job", &[
        Row("-configfile, -app, -file FILE", "read the sections from a file, one on each line",
            ForParser(|it, _, flag| flag.value().map(|file| it.config_file = Some(file.into())))),
        Row("-genv NAME VALUE", "set a variable in every section",
            ForJob(|it, flag| flag.assignment().map(|variable| it.variables.set.extend([variable])))),
        Row("-genvlist NAME,...", "pass on only these of mpiexec's variables",
            ForJob(|it, flag| flag.names().map(|names| it.variables.inherit = Some(Inherit::Only(names))))),
        Row("-genvexcl NAME,...", "pass on all but these",
            ForJob(|it, flag| flag.names().map(|names| it.variables.inherit = Some(Inherit::AllBut(names))))),
        Row("-genvnone", "pass on none of them", Switch(|it| it.variables.inherit = Some(Inherit::Only(Vec::new())))),
        Row("-genvall", "pass on all (the default)", Switch(|it| it.variables.inherit = Some(Inherit::All))),
        Row("-x NAME[=VALUE]", "pass on or set a variable", ForParser(Parser::export)),
        Row("-launcher KIND", "ssh, slurm, lsf, sge, flux or fork (default: pool, scheduler or ssh)",
            ForJob(|it, flag| {
                let known = |name: &str| Method::named(name).map(|_| name.to_owned());
                flag.parsed(Method::NAMES, known).map(|name| it.set("RANKWIRE_LAUNCHER", name))
            })),
        Row("-launcher-exec CMD", "the command in place of ssh, or of -launcher's",
            ForJob(|it, flag| flag.value().map(|command| it.launcher_command = Some(command.into())))),
        Row("-iface NAME", "the network interface for TCP",
            ForJob(|it, flag| flag.value().map(|name| it.set("RANKWIRE_IFACE", name)))),
        Row("-memory-alloc-kinds KINDS", "ask for kinds of memory, such as cuda:device",
            ForJob(|it, flag| flag.value().map(|kinds| it.set("RANKWIRE_MEMORY_ALLOC_KINDS", kinds)))),
        Row("-usize SIZE", "MPI_UNIVERSE_SIZE: a number, system (the default) or infinite",
            ForJob(|it, flag| {
                flag.parsed("a number, system or infinite", universe_size).map(|size| it.universe_size = size)
            })),
        Row("-timeout TIME", "end the job after this long, such as 90, 5m or 2h, and show where it was",
            ForJob(|it, flag| flag.parsed(TIME, seconds).map(|time| it.timeout = Some(time)))),
        Row("-profile", "print the time in each MPI call, and the imbalance between ranks",
            Switch(|it| it.wishes.profile = true)),
        Row("-trace FILE", "write a timeline of calls and messages, for ui.perfetto.dev",
            ForJob(|it, flag| {
                let file = flag.value_unless_option().ok_or("-trace needs a file for the timeline");
                Ok(file.map(|file| it.wishes.trace = Some(file.into()))?)
            })),
        Row("-report FILE", "write an HTML page with the profile and a map of who talks to whom",
            ForJob(|it, flag| flag.value().map(|file| it.wishes.report = Some(file.into())))),
        Row("-strict", "make every send synchronous, and report misuse of MPI", Switch(|it| it.set("RANKWIRE_STRICT", "1"))),
        Row("-gdb-rank RANK", "start that rank under gdb, which gets the standard input",
            ForJob(|it, flag| flag.parsed("a rank", |text| text.trim().parse().ok()).map(|rank| it.debugged_rank = Some(rank)))),
        Row("-disable-auto-cleanup", "let the job go on when a rank dies", Switch(|it| it.survives_deaths = true)),
        Row("-checkpoint-dir DIR", "allow checkpoints, and keep the last two there; `rankwire restart DIR` resumes",
            ForJob(|it, flag| flag.value().map(|directory| it.checkpoints.directory = Some(directory.into())))),
        Row("-checkpoint-every TIME", "save one this often",
            ForJob(|it, flag| flag.parsed(TIME, seconds).map(|time| it.checkpoints.every = Some(time)))),
        Row("-checkpoint-signal NAME", "save one when mpiexec gets this signal; after TERM, INT or HUP, stop",
            ForJob(|it, flag| {
                let signal = flag.parsed(checkpoint::SIGNAL_NAMES, checkpoint::signal_named);
                signal.map(|signal| it.checkpoints.signal = Some(signal))
            })),
        Row("-h, -help", "print this text", Question(|| Request::Help)),
        Row("-help-all", "print it with the options of Hydra, Intel MPI and Open MPI", Question(|| Request::FullHelp)),
        Row("-V, -version", "print the version", Question(|| Request::Version)),
    ]),
    (Audience::All, "Placement", &[
        Row("-ppn, -N, -npernode COUNT", "the ranks on each host, in place of its slots",
            ForJob(|it, flag| flag.parsed(RANKS, parse_count).map(|count| it.mapping.per_host = Some(count)))),
        Row("-map-by RULE", "slot (the default), node, socket, numa, l3cache or ppr:COUNT:PART; add :PE=CORES",
            ForJob(|it, flag| flag.parsed(MAPPINGS, |rule| map_by(rule, it)))),
        Row("-rank-by ORDER", "fill keeps neighbouring ranks together; span and node take parts or hosts in turn",
            ForJob(|it, flag| flag.parsed(ORDERS, |order| rank_by(order, it)))),
        Row("-bind-to UNIT", "none, hwthread, core, l3cache, numa, socket, core:2 or user:0+1,2 (default: equal shares)",
            ForJob(|it, flag| flag.parsed(BINDINGS, |unit| bind_to(unit, &mut it.placement)))),
        Row("-cpu-list, -cpu-set CORES", "use only these cores, such as 0-3,8",
            ForJob(|it, flag| {
                flag.parsed("cores such as 0-3,8", parse_list).map(|cores| it.placement.cores = Some(cores))
            })),
        Row("-rankfile, -rf FILE", "each rank's host and cores, in lines such as `rank 0=a slot=1:0-3`",
            ForJob(|it, flag| flag.value().map(|file| it.rank_file = Some(file.into())))),
        Row("-use-hwthread-cpus", "count hardware threads as cores", Switch(|it| it.placement.counts_threads = true)),
        Row("-efficiency-cores", "bind ranks to those too", Switch(|it| it.placement.uses_efficiency_cores = true)),
        Row("-nolocal", "put no rank on mpiexec's host", Switch(|it| it.avoids_this_host = true)),
        Row("-report-bindings, -display-map", "draw each rank's host and CPUs", Switch(|it| it.reports_bindings = true)),
        Row("-do-not-launch", "draw them, and start nothing", Switch(|it| it.is_rehearsal = true)),
    ]),
    (Audience::All, "Input and output", &[
        Row("-stdin, -s RANKS", "who gets the standard input: all, none or ranks such as 1,4-6 (default: 0)",
            ForJob(|it, flag| {
                flag.parsed("all, none or ranks such as 1,4-6", Readers::named).map(|readers| it.readers = readers)
            })),
        Row("-l, -prepend-rank, -tag-output", "start each line of output with its rank",
            Switch(|it| it.style.label_ranks())),
        Row("-prepend-pattern TEXT", "start it with this, where %r is the rank, %h the host and %t the time",
            ForJob(|it, flag| flag.parsed(PATTERN, Pattern::new).map(|label| it.style.label = label))),
        Row("-timestamp-output", "start it with the time", Switch(|it| it.style.has_stamps = true)),
        Row("-outfile-pattern FILE", "write the standard output there; %r and %h make a file for each rank or host",
            ForJob(|it, flag| flag.parsed(PATTERN, Pattern::of_file).map(|file| it.style.files[0] = Some(file)))),
        Row("-errfile-pattern FILE", "the same for the standard error",
            ForJob(|it, flag| flag.parsed(PATTERN, Pattern::of_file).map(|file| it.style.files[1] = Some(file)))),
        Row("-merge-stderr-to-stdout", "send the ranks' errors where their output goes", Switch(|it| it.style.merges = true)),
        Row("-print-all-exitcodes", "say how each rank has ended", Switch(|it| it.prints_exit_codes = true)),
    ]),
    (Audience::Restart, "Restarting", &[
        Row("-wave N", "resume from that checkpoint",
            ForJob(|it, flag| {
                let wave = flag.parsed("a wave's number", |text| text.trim().parse().ok());
                wave.map(|wave| it.checkpoints.wave = Some(wave))
            })),
        Row("-changed-files CHOICE", "what to do with files that others have changed",
            ForJob(|it, flag| {
                flag.parsed("rewind or keep", Choice::named).map(|choice| it.checkpoints.changed_files = Some(choice))
            })),
        Row("-input SEQUEL", "what the standard input is now",
            ForJob(|it, flag| {
                flag.parsed("same or rest", Sequel::named).map(|sequel| it.checkpoints.sequel = Some(sequel))
            })),
    ]),
    (Audience::Switchers, "Options of other launchers that work", &[
        Row("-output MANNERS", "a list from tag, timestamp, merge-stderr-to-stdout, file=NAME and dir=DIRECTORY",
            ForJob(|it, flag| flag.parsed(MANNERS, |manners| it.style.adopt(manners)))),
        Row("-output-filename, -output-directory DIRECTORY", "-output dir=DIRECTORY", Synonym),
        Row("-prepend-timestamp", "-timestamp-output", Synonym),
        Row("-display WHAT", "-display-map", Synonym),
        Row("-print-rank-map, -display-devel-map, -display-allocation", "-display-map", Synonym),
        Row("-perhost, -grr COUNT", "-ppn COUNT", Synonym),
        Row("-pernode", "-ppn 1", Synonym),
        Row("-npersocket COUNT", "-map-by ppr:COUNT:socket", Synonym),
        Row("-ppr RULE", "-map-by ppr:RULE", Synonym),
        Row("-cpus-per-proc, -cpus-per-rank COUNT", "-map-by :PE=COUNT", Synonym),
        Row("-bynode, -rr", "-map-by node", Synonym),
        Row("-byslot, -bycore", "-map-by slot", Synonym),
        Row("-bysocket", "-map-by socket", Synonym),
        Row("-bind-to-core", "-bind-to core", Synonym),
        Row("-bind-to-socket", "-bind-to socket", Synonym),
        Row("-bind-to-none", "-bind-to none", Synonym),
        Row("-skip-launch-node", "-nolocal", Synonym),
        Row("-machine, -default-hostfile FILE", "-f FILE", Synonym),
        Row("-hosts-group LIST", "-hosts LIST", Synonym),
        Row("-mpi-initial-errhandler HANDLER", "-initial-errhandler HANDLER", Synonym),
        Row("-bootstrap KIND", "-launcher KIND", Synonym),
        Row("-bootstrap-exec CMD", "-launcher-exec CMD", Synonym),
        Row("-set-env NAME=VALUE", "-genv NAME=VALUE", Synonym),
        Row("-mpi-memory-alloc-kinds KINDS", "-memory-alloc-kinds KINDS", Synonym),
        Row("-enable-recovery", "-disable-auto-cleanup", Synonym),
        Row("-with-ft MODE", "as -disable-auto-cleanup, with ulfm or mpi",
            ForJob(|it, flag| flag.parsed("ulfm, mpi or no", |mode| {
                let mode = mode.to_ascii_lowercase();
                let is_on = ["ulfm", "mpi", "yes", "true"].contains(&mode.as_str());
                (is_on || mode == "no" || mode == "false").then(|| it.survives_deaths = is_on)
            }))),
        Row("-outfile FILE", "-outfile-pattern FILE", Synonym),
        Row("-errfile FILE", "-errfile-pattern FILE", Synonym),
        Row("-output-proctable, -display-devel-allocation, -display-diffable-map", "-display-map", Synonym),
        Row("-continuous", "-disable-auto-cleanup", Synonym),
        Row("-mca, -gmca, -omca NAME VALUE", "mca_base_env_list sets variables; other parameters are ignored",
            ForParser(Parser::parameter)),
        Row("-info", "-version", Synonym),
        Row("-oversubscribe, -allow-run-as-root", "always allowed", Usual),
        Row("-get-stack-traces, -report-state-on-timeout", "-timeout always shows where the ranks were", Usual),
        Row("-q, -quiet", "a job that succeeds prints nothing of its own", Usual),
        Row("-disable-recovery, -genvuser, -envuser", "always so, unless another option says otherwise", Usual),
        Row("-disable-x, -do-not-resolve, -noprefix, -disable-hostname-propagation", "always so", Usual),
        Row("-hetero-nodes", "each host binds by its own topology", Usual),
    ]),
    (Audience::Switchers, "Options that are ignored, with a warning", &[
        Row("-pmixmca, -gpmixmca, -prtemca NAME VALUE", "Open MPI's parameters", Ignored),
        Row("-tune, -am [FILE]", "files of another library's parameters", Ignored),
        Row("-prefix, -pmix-prefix, -app-pmix-prefix, -tmpdir DIRECTORY", "Open MPI's own directories", Ignored),
        Row("-launch-agent, -personality, -max-vm-size, -gpu-support VALUE", "Open MPI's daemons", Ignored),
        Row("-forward-signals, -spawn-timeout VALUE", "Open MPI's signals and time limit", Ignored),
        Row("-debug-daemons, -debug-daemons-file, -leave-session-attached", "their debugging", Ignored),
        Row("-d, -debug-devel, -novm, -fwd-mpirun-port, -use-regexp, -enable-instant-on-support", "their set-up", Ignored),
        Row("-no-app-prefix, -set-sid, -report-child-jobs-separately", "their other habits", Ignored),
        Row("-nooversubscribe", "ranks are never refused for want of slots", Ignored),
        Row("-demux, -topolib, -rmk, -localhost, -branch-count VALUE", "Hydra's inner workings", Ignored),
        Row("-pmi-port, -ordered-output, -silent-abort", "Hydra's and Intel MPI's habits", Ignored),
        Row("-v, -verbose, -show-progress, -prot", "another launcher's remarks", Ignored),
        Row("-arch NAME", "the standard leaves its meaning open", Ignored),
    ]),
    (Audience::Switchers, "Options that are refused", &[
        Row("-add-host, -add-hostfile, -order-nodes", "list all hosts in their order, with -hosts or -f", Refused),
        Row("-rankmap", "use -rankfile, or name each rank's host in -hosts", Refused),
        Row("-binding, -cpu-bind, -slot-list", "use -bind-to or -cpu-list", Refused),
        Row("-membind", "start the program through numactl", Refused),
        Row("-gpus-per-proc", "set CUDA_VISIBLE_DEVICES from MPI_LOCALRANKID in a script", Refused),
        Row("-display-topo", "use `rankwire info`", Refused),
        Row("-unset-env", "use -genvexcl", Refused),
        Row("-append-env, -prepend-env", "give the whole value with -genv", Refused),
        Row("-preload-binary, -preload-files, -hybrid-hosts", "put the files at the same paths on every host", Refused),
        Row("-set-cwd-to-session-dir", "use -wdir", Refused),
        Row("-enable-x", "use -launcher-exec 'ssh -X'", Refused),
        Row("-bootstrap-exec-args", "put them in the command of -launcher-exec", Refused),
        Row("-xterm, -gdb, -gdb-args, -debug, -debugger, -tv", "use -gdb-rank, or give the rank a section: -n 1 xterm -e gdb ./app", Refused),
        Row("-gtool, -gtoolfile", "give those ranks a section that starts with the tool", Refused),
        Row("-stop-on-exec, -stop-in-init, -stop-in-app", "use `rankwire status`, or -gdb-rank", Refused),
        Row("-aps, -mps", "use -profile", Refused),
        Row("-check, -check_mpi", "use -strict", Refused),
        Row("-xml, -xml-file", "use -prepend-pattern", Refused),
        Row("-nameserver, -ompi-server", "set RANKWIRE_NAMES_DIR", Refused),
        Row("-dvm, -system-server, -report-uri", "use `rankwire pool`", Refused),
        Row("-hnp, -report-events", "use `rankwire pool` and `rankwire status`", Refused),
        Row("-cf, -cartofile", "use -rankfile", Refused),
        Row("-max-restarts", "use -checkpoint-dir and `rankwire restart`", Refused),
        Row("-index-argv-by-rank", "read PMI_RANK in a script", Refused),
        Row("-gwdir, -gpath", "give each section -wdir or -path", Refused),
        Row("-umask, -gumask", "call umask before mpiexec", Refused),
        Row("-ilp64", "build the program with integers of 32 bits", Refused),
        Row("-report-pid", "use the shell's $!", Refused),
        Row("-pset", "split MPI_COMM_WORLD by MPI_APPNUM", Refused),
        Row("-runtime-options", "use -timeout, -disable-auto-cleanup or -do-not-launch", Refused),
    ]),
];
