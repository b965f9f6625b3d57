//! Making all ranks of a communicator come to the same end. Each of these is also a barrier.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::team::Team;
use crate::signature::Call;
use crate::{Class, Comm, Error, Result, ensure};

fn to_words(error: &Error) -> Vec<u64> {
    [error.class as u64].into_iter().chain(error.message.chars().map(u64::from)).collect()
}

fn from_words(words: &[u64], rank: usize) -> Error {
    let class = words.first().and_then(|&number| Class::ALL.get(number as usize)).unwrap_or(&Class::Io);
    let message: String = words.iter().skip(1).filter_map(|&word| char::from_u32(word as u32)).collect();
    class.error(format_args!("on rank {rank}: {message}"))
}

/// If any rank has failed, those that have not get the error of the first that has.
pub async fn agree_in<T>(team: &Team<'_>, outcome: Result<T>) -> Result<T> {
    let from_end = team.greatest(if outcome.is_ok() { 0 } else { (team.size() - team.rank()) as u64 }).await;
    team.result()?;
    if from_end == 0 {
        return outcome;
    }
    let rank = team.size() - from_end as usize;
    let words = team.bcast_words(outcome.as_ref().err().map(to_words).unwrap_or_default(), rank).await;
    outcome.and_then(|_| Err(from_words(&words, rank)))
}

/// The same, as a blocking call of its own.
pub fn agree<T>(comm: &Comm, outcome: Result<T>) -> Result<T> {
    comm.lane.block_on(agree_in(&Team::new(comm, comm.next_call(Call::Allreduce)), outcome))
}

/// Sends each rank a list of any length, and returns what each has sent us.
pub fn exchange_lists(comm: &Comm, lists: Vec<Vec<u64>>) -> Result<Vec<Vec<u64>>> {
    let team = Team::new(comm, comm.next_call(Call::Alltoallv));
    let arrived = comm.lane.block_on(team.alltoall_words(lists));
    team.result().map(|()| arrived)
}

pub fn ensure_same(comm: &Comm, argument: &str, value: impl Hash) -> Result {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    let team = Team::new(comm, comm.next_call(Call::Allgather));
    let hashes = comm.lane.block_on(team.allgather_words([hasher.finish()]));
    team.result()?;
    let rank = hashes.iter().position(|hash| *hash != hashes[0]).unwrap_or(0);
    ensure!(rank == 0, NotSame, "{argument} differs between ranks 0 and {rank}");
    Ok(())
}

/// Whether all ranks have the same bytes.
pub fn are_equal(comm: &Comm, bytes: &[u8]) -> Result<bool> {
    let word = |chunk: &[u8]| chunk.iter().fold(1, |word, &byte| word << 8 | u64::from(byte));
    // The leading 1 tells a short chunk from one with zeroes.
    let own: Vec<u64> = bytes.chunks(7).map(word).collect();
    let team = Team::new(comm, comm.next_call(Call::Allreduce));
    let differs = comm.lane.block_on(async {
        let first = team.bcast_words(own.clone(), 0).await;
        team.greatest((first != own).into()).await
    });
    team.result().map(|()| differs == 0)
}
