//! Opening a file together: two rounds after the communicator's duplicate, and a third to create the file.

use std::ffi::OsStr;
use std::sync::{Arc, Mutex};

use rankwire_sys::lock::BiasedLock;

use super::consistency::Survey;
use super::hints::{self, Hints};
use super::shared::Shared;
use super::storage::{Opening, Storage};
use super::words::Words;
use super::{Cursor, File, Mode};
use crate::coll::{Call, Team, agree};
use crate::constructors::fragile_dup;
use crate::{Comm, Info, Result, ensure};

/// Our value and every rank's entry about its own, or else an error on all ranks. No entry has all bits set.
fn gather<T, const N: usize>(
    comm: &Comm,
    outcome: Result<T>,
    entry: impl FnOnce(&T) -> [u64; N],
) -> Result<(T, Vec<[u64; N]>)> {
    let (team, failed) = (Team::new(comm, comm.next_call(Call::Allgather)), [u64::MAX; N]);
    let all = comm.lane.block_on(team.allgather_words(outcome.as_ref().map_or(failed, entry)));
    team.result()?;
    Ok((if all.contains(&failed) { agree(comm, outcome) } else { outcome }?, all))
}

impl File {
    /// It succeeds on all ranks or on none: a rank whose mode is an error takes part all the same.
    pub fn open(comm: &Comm, name: &OsStr, mode: Result<Mode>, info: &Info) -> Result<Arc<File>> {
        let comm = fragile_dup(comm)?;
        let (engine, is_first) = (comm.runtime.engine, comm.rank() == 0);
        let words = is_first.then(|| Words::create(&comm)).flatten();
        let id = words.as_ref().map_or(u64::MAX, |words| words.id().into());
        let (mode, all) = gather(&comm, mode.and_then(Mode::checked), |mode| [mode.bits(), id])?;
        let rank = all.iter().position(|&[theirs, _]| theirs != all[0][0]).unwrap_or(0);
        ensure!(rank == 0, NotSame, "amode differs between ranks 0 and {rank}");
        let id_to_join = u32::try_from(all[0][1]).ok().filter(|_| !is_first);

        // A job that can be checkpointed journals its system calls, and would miss a write to a mapping.
        let may_map = !engine.may_move() && engine.settings().shm_direct;
        let opening =
            Opening { mode, permissions: hints::permissions(info), striping: hints::striping(info), may_map };
        // One rank creates the file, or else all but one would fail to be the first.
        let created = match mode.has(Mode::CREATE) {
            true => agree(&comm, is_first.then(|| Storage::open(name, opening)).transpose())?,
            false => None,
        };
        let ours = created.map_or_else(|| Storage::join(name, opening), Ok).and_then(|storage| {
            let words = words.or(id_to_join.map(|id| Words::join(&comm, id)).transpose()?);
            Ok((Survey::new(&comm, storage.cache(), hints::caching(info)), storage, words))
        });
        let ((survey, storage, words), all) = gather(&comm, ours, |(survey, ..)| survey.entry())?;
        let consistency = survey.settle(&comm, storage.cache(), mode, &all);
        let start = if mode.has(Mode::APPEND) { agree(&comm, storage.size())? } else { 0 };

        let mut hints = Hints::new(&comm, storage.striping(), storage.block);
        hints.update(info);
        let file = File {
            shared: Shared::new(comm.clone(), words)?,
            comm,
            storage,
            consistency,
            mode,
            hints: Mutex::new(hints),
            cursor: BiasedLock::new(Cursor { view: Arc::default(), pointer: start, seeks: 0 }),
            worker: Mutex::default(),
            is_atomic: false.into(),
            must_delete: mode.has(Mode::DELETE_ON_CLOSE).into(),
        };
        if mode.has(Mode::APPEND) {
            file.on_first_rank(|| file.shared.set(start))?;
        }
        Ok(Arc::new(file))
    }
}
