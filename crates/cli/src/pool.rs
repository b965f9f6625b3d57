//! `rankwire pool`: its options, and what it prints.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use rankwire_launch::pool::{self, Member, State};

use crate::tree::Tree;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Log in to each host once, and leave a daemon there
    Start {
        /// The hosts, such as a,b:4,node[01-04]
        #[arg(short = 'H', long, alias = "host", value_name = "LIST", conflicts_with = "hostfile")]
        hosts: Option<String>,
        /// A host file. Without hosts, they are found as mpiexec finds them
        #[arg(short = 'f', long, alias = "machinefile", value_name = "FILE")]
        hostfile: Option<PathBuf>,
    },
    /// List the hosts. It fails if there is no pool, or a host is lost
    Status,
    /// End the daemons, and any jobs that use them
    Stop,
}

pub fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Start { hosts, hostfile } => {
            print(&pool::start(hosts.as_deref(), hostfile, &Tree::around_this_binary()?.installation())?)
        }
        Command::Status => match pool::status()? {
            Some(members) => print(&members),
            None => bail!("no pool is running"),
        },
        Command::Stop => {
            if !pool::stop()? {
                writeln!(io::stdout(), "no pool is running")?;
            }
            Ok(ExitCode::SUCCESS)
        }
    }
}

fn print(members: &[Member]) -> Result<ExitCode> {
    let mut out = io::stdout().lock();
    for Member { host, slots, state } in members {
        match state {
            State::Starting => writeln!(out, "{host}:{slots} starting")?,
            State::Up => writeln!(out, "{host}:{slots} up")?,
            State::Lost(cause) => writeln!(out, "{host}:{slots} lost: {cause}")?,
        }
    }
    let are_all_up = members.iter().all(|member| member.state == State::Up);
    Ok(if are_all_up { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
