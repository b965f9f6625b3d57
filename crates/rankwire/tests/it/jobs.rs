//! Programs that start or end in another way than a test's job. Each test runs itself as such a program.

use std::process::Command;
use std::{env, fs, thread};

use rankwire::ErrorKind::{InvalidArgument, Other, RankFailed, Revoked};
use rankwire::op::Sum;
use rankwire::{Any, Session};

use crate::{assert_fails, assert_prints, this_harness};

const ROLE: &str = "ROLE_IN_TEST";

/// The test on this thread again, in that role.
pub fn again(role: &str) -> Command {
    let mut command = this_harness(&[thread::current().name().unwrap(), "--exact", "--nocapture"]);
    command.env(ROLE, role);
    command
}

pub fn role() -> Option<String> {
    env::var(ROLE).ok()
}

#[test]
fn the_survivors_go_on() {
    if role().is_none() {
        return assert_prints(&mut again("job"), 7, &["0 of 2 has 2", "1 of 2 has 2"]);
    }
    rankwire::launch_surviving(3, |world| {
        let from_anyone = world.start_receive(vec![true], Any, 0)?;
        world.barrier()?;
        if world.rank() == 1 {
            std::process::exit(7);
        }
        assert_fails(world.receive(&mut [0], 1, 1), RankFailed, "rank 1");
        assert_fails(from_anyone.wait(), RankFailed, "has failed");
        assert_fails(world.start_send(vec![0u8; 1 << 20], 1, 0)?.wait(), RankFailed, "rank 1");
        assert_eq!(world.failed_ranks()?, [1]);
        assert_fails(world.agree(true), RankFailed, "rank 1");
        world.acknowledge_failures()?;
        // The receive that has failed takes no later message.
        world.send(&[5u8], 2 - world.rank(), 0)?;
        assert_eq!(world.receive_value::<u8>(Any, 0)?.0, 5);
        assert_eq!((world.agree(true)?, world.agree(world.rank() == 0)?), (true, false));
        match world.rank() {
            0 => assert_fails(world.receive(&mut [0], 2, 0), Revoked, "revoked"),
            _ => world.revoke()?,
        }
        assert!(world.is_revoked()?);
        let rest = world.shrink()?;
        println!("{} of {} has {}", rest.rank(), rest.size(), rest.all_reduce_value(world.rank(), Sum)?);
        Ok(())
    })
    .unwrap();
}

#[test]
fn a_job_spawns_another() {
    let Some(role) = role() else {
        let words = ["first is 2 of 4", "second is 3 of 4", "in /\n", "has failed with status 3"];
        return assert_prints(&mut again("parent"), 0, &words);
    };
    let outcome = rankwire::launch(2, |world| {
        let parent = rankwire::take_parent();
        assert_eq!((parent.is_some(), rankwire::take_parent().is_some()), (role != "parent", false));
        assert_eq!(world.app_number(), Some((role == "second").into()));
        let link = match parent {
            Some(parent) => parent,
            None => {
                assert_fails(world.spawn(&[], 0), InvalidArgument, "programs is empty");
                assert_fails(world.spawn(&[(&again("a\nb"), 1)], 0), InvalidArgument, "line break");
                assert_fails(
                    world.spawn(&[(&Command::new("true"), 1)], 0),
                    Other,
                    "without calling MPI_Init",
                );
                world.spawn(&[(&again("first"), 1), (again("second").current_dir("/"), 1)], 1)?
            }
        };
        assert_eq!(link.all_reduce_value(role.len(), Sum)?, if role == "parent" { 11 } else { 12 });
        let all = link.merge(role != "parent")?;
        println!("{role} is {} of {}\nin {}", all.rank(), all.size(), env::current_dir()?.display());
        all.disconnect()?;
        link.disconnect()?;
        Ok(())
    });
    match outcome {
        Ok(()) if role == "second" => std::process::exit(3),
        Ok(()) => {}
        Err(error) => println!("{error}"),
    }
}

#[test]
fn a_job_spawns_on_other_hosts() {
    let Some(role) = role() else {
        // It stands in for ssh: it runs the line on this machine, and passes no variable but its own.
        let ssh = r#"sh -c 'exec env -i "PATH=$PATH" "REACHED=$0" sh -c "$1"'"#;
        let mut parent = again("parent");
        parent.env("RANKWIRE_LAUNCHER", "ssh").env("RANKWIRE_SSH", ssh).env("RANKWIRE_IFACE", "lo");
        return assert_prints(&mut parent, 0, &["0 is on left", "1 is on left", "2 is on right"]);
    };
    rankwire::launch(1, |world| {
        let link = match rankwire::take_parent() {
            Some(parent) => parent,
            None => world.spawn_on(&[(&again("child"), 3, "left:2,right")], 0)?,
        };
        assert_eq!(link.all_reduce_value(1, Sum)?, if role == "parent" { 3 } else { 1 });
        let of_agent = fs::read_to_string(format!("/proc/{}/environ", std::os::unix::process::parent_id()))?;
        let host = of_agent.split('\0').find_map(|variable| variable.strip_prefix("REACHED="));
        println!("{} is on {}", world.rank(), host.unwrap_or("the first"));
        Ok(link.disconnect()?)
    })
    .unwrap();
}

#[test]
fn sessions_come_before_within_and_after_the_world() {
    fn count(session: &Session) -> Result<usize, Box<dyn std::error::Error>> {
        assert_fails(session.group("mpi://NONE"), InvalidArgument, "mpi://WORLD");
        assert_eq!(session.group(session.process_sets()[1])?.size(), 1);
        Ok(session.group("mpi://WORLD")?.communicator("count")?.unwrap().all_reduce_value(1, Sum)?)
    }
    let Some(role) = role() else {
        assert_prints(&mut again("alone"), 0, &["counts are [1, 1, 1]"]);
        assert_prints(again("job").env("MPIR_CVAR_NOLOCAL", "1"), 0, &["counts are [2, 2, 2]"]);
        return assert_prints(&mut again("job"), 0, &["counts are [2, 2, 2]"]);
    };
    if role == "job" && env::var_os("PMI_RANK").is_none() {
        rankwire::launch(2, |_| Ok(())).unwrap();
    }
    let before = rankwire::session(count).unwrap();
    let within = rankwire::run(|_| Ok(rankwire::session(count)?)).unwrap();
    let (after, own) =
        rankwire::session(|it| Ok((count(it)?, it.group("mpi://SELF")?.communicator("")?))).unwrap();
    assert_fails(own.unwrap().barrier(), Other, "has ended");
    println!("counts are {:?}", [before, within, after]);
}
