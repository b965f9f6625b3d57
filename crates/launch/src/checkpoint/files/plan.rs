//! What a restart has to do to each file, and whether that can be known.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::desk::BEAT;
use super::journal::{Epoch, Fate, Journal, Note};
use super::state::{Content, Stamp, State, checksum};
use super::{Choice, failed_to};

/// A host that was lost may have written for this long after its last sign of life.
const LAST_WRITES: Duration = BEAT.saturating_add(Duration::from_secs(3));
const MOST_NAMED: usize = 5;

const DISTURBED: &str = "has been changed by something other than the job";
const OVERWRITTEN: &str = "has been overwritten or removed since the wave, which has no copy of it";

pub enum Action {
    /// The job has only added to it.
    Cut(Content),
    /// What is there now goes. A file that is not empty has a copy to come back from.
    Restore(State, Option<PathBuf>),
}

/// A directory comes before what is in it.
#[derive(Default)]
pub struct Plan(pub BTreeMap<PathBuf, Action>);

/// The notes on one path, the oldest first.
struct History<'a> {
    path: &'a Path,
    notes: Vec<(&'a Epoch, &'a Note)>,
}

impl Plan {
    /// For the files that the host with these ranks is in charge of.
    pub fn make(journal: &Journal, since: u64, ranks: &[usize], choice: Option<Choice>) -> io::Result<Plan> {
        let numbers = journal.epochs().into_iter().filter(|&epoch| epoch >= since);
        let epochs = numbers.map(|epoch| journal.read(epoch)).collect::<io::Result<Vec<_>>>()?;
        let (mut plan, mut doubts) = (Plan::default(), Vec::new());
        let gap = epochs.iter().find(|epoch| !epoch.is_complete).map(|epoch| epoch.number);
        if let Some(gap) = gap.or(epochs.first().is_none_or(|first| first.number != since).then_some(since)) {
            let place = journal.directory(gap);
            doubts.push(format!("{} lacks some of the job's changes to files", place.display()));
        }
        for history in histories(&epochs, ranks) {
            let (action, doubt) = history.judge(journal).map_err(failed_to("examine", history.path))?;
            doubts.extend(doubt.map(|doubt| format!("{} {doubt}", history.path.display())));
            let action = action.filter(|_| doubt.is_none() || choice == Some(Choice::Rewind));
            plan.0.extend(action.map(|action| (history.path.into(), action)));
        }
        if doubts.is_empty() || choice.is_some() {
            return Ok(plan);
        }
        if doubts.len() > MOST_NAMED {
            doubts[MOST_NAMED - 1] = format!("so with {} more", doubts.len() - MOST_NAMED + 1);
            doubts.truncate(MOST_NAMED);
        }
        Err(io::Error::other(format!("{}; {}", doubts.join("; "), Choice::ADVICE)))
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.keys().map(PathBuf::as_path)
    }
}

fn histories<'a>(epochs: &'a [Epoch], ranks: &[usize]) -> impl Iterator<Item = History<'a>> {
    let (mut owners, mut paths) = (HashMap::new(), BTreeMap::<_, Vec<_>>::new());
    for (epoch, note) in epochs.iter().flat_map(|epoch| epoch.notes.iter().map(move |note| (epoch, note))) {
        if *owners.entry(note.key).or_insert_with(|| ranks.contains(&note.rank)) {
            paths.entry(Path::new(&note.path)).or_default().push((epoch, note));
        }
    }
    paths.into_iter().map(|(path, notes)| History { path, notes })
}

impl Fate {
    /// Whether the job has taken the file from the one stamp to the other.
    fn explains(&self, before: Stamp, after: Stamp) -> bool {
        // With several hosts, each takes the others for strangers.
        if self.is_disturbed && self.hosts == 1 {
            return false;
        }
        match (self.lost, after) {
            (Some(last_beat), Stamp::File { modified, .. }) => modified <= last_beat + LAST_WRITES,
            (Some(_), _) => true,
            (None, _) => self.left.contains(&after) || before == after,
        }
    }
}

impl History<'_> {
    fn fates(&self) -> impl Iterator<Item = (Stamp, Option<&Fate>)> {
        self.notes.iter().map(|(epoch, note)| (note.state.stamp(), epoch.fates.get(&note.key)))
    }

    /// Whether the job alone has brought it to that stamp.
    fn explains(&self, now: Stamp) -> bool {
        let afters = self.fates().skip(1).map(|(stamp, _)| stamp).chain([now]);
        let explains = |((before, fate), after): ((Stamp, Option<&Fate>), Stamp)| {
            fate.map_or(before == after, |fate| fate.explains(before, after))
        };
        self.fates().zip(afters).all(explains)
    }

    fn is_untouched_by_the_job(&self) -> bool {
        let is_left_alone = |before, fate: &Fate| {
            fate.lost.is_none()
                && fate.left.len() == fate.hosts
                && fate.left.iter().all(|&left| left == before)
        };
        self.fates().all(|(before, fate)| fate.is_some_and(|fate| is_left_alone(before, fate)))
    }

    /// What would put it back as far as possible, and why that may be wrong.
    fn judge(&self, journal: &Journal) -> io::Result<(Option<Action>, Option<&'static str>)> {
        let (Note { state, was_open, .. }, now) = (self.notes[0].1, Stamp::of(self.path)?);
        let (action, is_exact) = match state {
            State::File(content) => self.way_back_to(content, now, journal)?,
            State::Link { target } if self.path.read_link().is_ok_and(|it| it == *target) => (None, true),
            State::Absent | State::Directory { .. } if now == state.stamp() => (None, true),
            _ => (Some(Action::Restore(state.clone(), None)), true),
        };
        if action.is_none() && is_exact {
            return Ok((None, None));
        }
        if now != state.stamp() && self.is_untouched_by_the_job() {
            // It is an input. The job can go on unless what it was reading has changed.
            let has_only_grown = is_exact && matches!(action, Some(Action::Cut(_)));
            return Ok(if has_only_grown || !was_open { (None, None) } else { (action, Some(DISTURBED)) });
        }
        Ok((action, if self.explains(now) { (!is_exact).then_some(OVERWRITTEN) } else { Some(DISTURBED) }))
    }

    /// Also returns whether it leads all the way.
    fn way_back_to(
        &self,
        content: &Content,
        now: Stamp,
        journal: &Journal,
    ) -> io::Result<(Option<Action>, bool)> {
        let mut copies = self.notes.iter().map(|(epoch, note)| journal.copy(epoch.number, note.key));
        let (state, copy) = (State::File(content.clone()), copies.find(|copy| content.starts(copy)));
        if copy.is_none() && now == state.stamp() {
            return Ok((None, true));
        }
        let sum = |file: &Path| checksum(file, 0, content.len).ok();
        let is_intact =
            content.starts(self.path) && copy.as_ref().is_none_or(|copy| sum(copy) == sum(self.path));
        let cut = now.len().filter(|&len| len > content.len).map(|_| Action::Cut(content.clone()));
        // A file that has been moved here may be what another path comes back from.
        let is_needed_whole = || self.path.metadata().map(|it| it.nlink() > 1 && it.ino() != content.inode);
        let can_restore = copy.is_some() || content.len == 0;
        Ok(match is_intact {
            true if cut.is_none() || !can_restore || !is_needed_whole()? => (cut, true),
            _ if can_restore => (Some(Action::Restore(state, copy)), true),
            _ => (cut, false),
        })
    }
}
