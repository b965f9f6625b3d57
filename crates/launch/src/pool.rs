//! `rankwire pool`: daemons that stay on a user's hosts, and start agents there without ssh.
//!
//! The daemon on the host where the pool was started is the hub. It keeps an ssh connection to each of
//! the others, and every job's links are channels within those. So the pool opens no port. Each daemon
//! has a Unix socket for this user alone, and these functions are its clients.

mod daemon;
mod message;
mod switch;

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use rankwire_settings::Settings;
use rankwire_sys::socket::{Kind, Socket};

pub use self::daemon::serve;
pub use self::message::{Member, State};
use self::message::{Message, Setup, socket_name};
use crate::Installation;
use crate::error::Error;
use crate::hosts::layout::merge_repeats;
use crate::hosts::{self, Entry, Here, Source};
use crate::launcher::Launcher;
use crate::link::{Broken, Link};

/// For a daemon on this host to answer.
const PATIENCE: Duration = Duration::from_secs(10);
/// For all logins together. The hub gives up on each long before, unless there is no network timeout.
const START_PATIENCE: Duration = Duration::from_secs(3600);

/// Starts a pool on the hosts of a list or a file, or else of the environment. If one fails, none stays.
pub fn start(
    list: Option<&str>,
    file: Option<PathBuf>,
    installation: &Installation,
) -> Result<Vec<Member>, Error> {
    let settings = Settings::from_env()?;
    let entries = match (list, file) {
        (Some(list), _) => Some(hosts::parse_list(list).map_err(Error::Usage)?),
        (None, Some(file)) => Some(Source::File(file).read()?),
        (None, None) => hosts::from_environment(&settings)?,
    };
    let mut entries =
        entries.ok_or_else(|| Error::Usage("name the hosts with --hosts or --hostfile".into()))?;
    let here = Here::new();
    here.normalize(&mut entries);
    let member = |Entry { name, slots }| Member { host: name, slots, state: State::Starting };
    let setup = Setup {
        host: here.name,
        network_timeout: Duration::from_secs(settings.network_timeout as u64),
        hub: Some((
            Launcher::new(None, &settings, &installation.binary)?,
            merge_repeats(entries).into_iter().map(member).collect(),
        )),
    };

    let (ours, theirs) = UnixStream::pair()?;
    let (input, output) = (OwnedFd::from(theirs.try_clone()?), OwnedFd::from(theirs));
    let hub = Command::new(&installation.binary)
        .arg(message::SUBCOMMAND)
        .stdin(input)
        .stdout(output)
        .stderr(Stdio::null())
        .spawn();
    hub.map_err(|cause| Error::Program { program: installation.binary.clone(), cause })?;
    let mut link = Link::over(ours)?;
    link.await_greeting();
    link.send(&Message::Setup(Box::new(setup)));
    loop {
        let members = roster(&mut link, START_PATIENCE)
            .map_err(|cause| Error::Pool(format!("cannot start the pool: {cause}")))?;
        for Member { host, state, .. } in &members {
            if let State::Lost(cause) = state {
                order_stop(link)?;
                return Err(Error::Pool(format!("cannot start the pool on {host}: {cause}")));
            }
        }
        if members.iter().all(|member| member.state == State::Up) {
            return Ok(members);
        }
    }
}

/// The hosts of the pool that this host belongs to, if there is one.
pub fn status() -> Result<Option<Vec<Member>>, Error> {
    Ok(connect()?.map(|(_, members)| members))
}

/// Whether there was a pool. The jobs that use it end too.
pub fn stop() -> Result<bool, Error> {
    Ok(connect()?.map(|(link, _)| order_stop(link)).transpose()?.is_some())
}

/// The hosts that are up, or none if there is no pool.
pub(crate) fn hosts() -> Result<Vec<Entry>, Error> {
    let members = status()?.into_iter().flatten().filter(|member| member.state == State::Up);
    Ok(members.map(|member| Entry { name: member.host, slots: member.slots }).collect())
}

/// Runs `BINARY agent` on a host, if a pool has it.
pub(crate) fn start_agent(host: &str, binary: &OsStr) -> io::Result<Option<Link>> {
    let Some((mut link, members)) = connect()? else { return Ok(None) };
    let is_it = |member: &Member| member.state == State::Up && member.host.eq_ignore_ascii_case(host);
    Ok(members.into_iter().find(is_it).map(|member| {
        link.send(&Message::Open { channel: 0, host: member.host, binary: binary.into() });
        link.flush();
        link.await_greeting();
        link
    }))
}

fn connect() -> io::Result<Option<(Link, Vec<Member>)>> {
    let socket = match Socket::connect(Kind::Stream, &socket_name()) {
        // The second is another user's socket under our name.
        Err(error) if matches!(error.kind(), ErrorKind::ConnectionRefused | ErrorKind::PermissionDenied) => {
            return Ok(None);
        }
        other => other?,
    };
    let mut link = Link::over(socket)?;
    let members = roster(&mut link, PATIENCE)
        .map_err(|cause| io::Error::other(format!("cannot use the pool: {cause}")))?;
    Ok(Some((link, members)))
}

fn roster(link: &mut Link, patience: Duration) -> Result<Vec<Member>, Broken> {
    match link.wait(patience)? {
        Message::Roster(members) => Ok(members),
        Message::Refusal(cause) => Err(Broken(cause)),
        _ => Err(Broken("its daemon speaks out of turn".into())),
    }
}

fn order_stop(mut link: Link) -> Result<(), Error> {
    link.send(&Message::Stop);
    loop {
        match link.wait(PATIENCE) {
            Ok(Message::Stop) => return Ok(()),
            Ok(_) => {}
            Err(cause) => return Err(Error::Pool(format!("cannot stop the pool: {cause}"))),
        }
    }
}
