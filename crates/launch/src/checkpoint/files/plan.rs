//! What a restart has to do to each file, and whether that can be known.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::mem::discriminant;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::backup::Backup;
use super::desk::BEAT;
use super::failed_to;
use super::journal::{Epoch, Fate, Journal, Note};
use super::state::{Content, Stamp, State, checksum, inspect, is_same_file};
use crate::options::checkpoint::Choice;

/// A host that was lost may have written for this long after its last sign of life.
const LAST_WRITES: Duration = BEAT.saturating_add(Duration::from_secs(3));
const MOST_NAMED: usize = 5;

const DISTURBED: &str = "has been changed by something other than the job";
const OVERWRITTEN: &str = "has been overwritten or removed since the wave, which has no copy of it";
const LINKED: &str = "had other hard links, and the journal cannot tell how to put them back together";

pub enum Action {
    /// The job has only added to it.
    Cut(Content),
    /// What is there now goes. A file that is not empty has a copy to come back from.
    Restore(State, Option<PathBuf>),
    /// It has other names, so it must stay the same file. It comes back from the `link` if it has left the path.
    /// Then it gets that content, unless another of its names sees to that.
    Rejoin { link: Option<PathBuf>, content: Option<(Content, Option<PathBuf>)> },
}

/// A directory comes before what is in it.
#[derive(Default)]
pub struct Plan {
    pub actions: BTreeMap<PathBuf, Action>,
    /// The permissions of what stays in place.
    pub modes: BTreeMap<PathBuf, u32>,
    /// The empty files that stay removed because the job has ended on them. That is a guess, so the user is told.
    pub signs: Vec<PathBuf>,
}

/// What would put a path back as far as possible, and why that may be wrong.
type Verdict = (Option<Action>, Option<&'static str>);

/// The notes on one path, the oldest first.
struct History<'a> {
    path: &'a Path,
    /// When the wave was saved.
    wave: Option<Duration>,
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
        let linked = linked_files(&epochs);
        for history in histories(&epochs, ranks) {
            let failed = failed_to("examine", history.path);
            let (action, doubt) = history.judge(journal, &linked).map_err(&failed)?;
            if action.is_none() && history.is_the_last_sign() && !history.path.exists() {
                plan.signs.push(history.path.into());
            }
            doubts.extend(doubt.map(|doubt| format!("{} {doubt}", history.path.display())));
            if doubt.is_some() && choice != Some(Choice::Rewind) {
                continue;
            }
            if !matches!(action, Some(Action::Restore(..) | Action::Rejoin { link: Some(_), .. })) {
                plan.modes
                    .extend(history.lost_mode().map_err(failed)?.map(|mode| (history.path.into(), mode)));
            }
            plan.actions.extend(action.map(|action| (history.path.into(), action)));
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
        self.actions.keys().chain(self.modes.keys()).map(PathBuf::as_path)
    }
}

fn histories<'a>(epochs: &'a [Epoch], ranks: &[usize]) -> impl Iterator<Item = History<'a>> {
    let (mut owners, mut paths) = (HashMap::new(), BTreeMap::<_, Vec<_>>::new());
    for (epoch, note) in epochs.iter().flat_map(|epoch| epoch.notes.iter().map(move |note| (epoch, note))) {
        if *owners.entry(note.key).or_insert_with(|| ranks.contains(&note.rank)) {
            paths.entry(Path::new(&note.path)).or_default().push((epoch, note));
        }
    }
    let wave = epochs.first().and_then(|first| first.began);
    paths.into_iter().map(move |(path, notes)| History { path, wave, notes })
}

/// By inode, the notes on files that have several names, the oldest first. A later one may show a changed file.
type Linked<'a> = HashMap<u64, Vec<(&'a Note, &'a Content)>>;

fn linked_files(epochs: &[Epoch]) -> Linked<'_> {
    let (mut linked, mut seen) = (Linked::new(), HashSet::new());
    for epoch in epochs {
        let linked_file = |note| match note {
            &Note { state: State::File(ref content), .. } if content.names > 1 => Some((note, content)),
            _ => None,
        };
        let firsts = epoch.notes.iter().filter(|note| seen.insert(note.key));
        let mut notes: Vec<_> = firsts.filter_map(linked_file).collect();
        notes.sort_by_key(|(note, content)| (content.modified, content.len, !note.was_open, &note.path));
        notes.into_iter().for_each(|it| linked.entry(it.1.inode).or_default().push(it));
    }
    linked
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

    /// Whether it is an empty file that has given the job a sign, as in `touch STOP`: someone has made it since the
    /// wave, or the job has ended on it. Given again, it would stop every restart at the same place.
    fn is_a_sign(&self) -> bool {
        let note = self.notes[0].1;
        let is_new = matches!(note.state.stamp(), Stamp::File { modified, .. } if self.wave.is_some_and(|wave| modified > wave));
        note.is_of_an_empty_file_removed() && is_new || self.is_the_last_sign()
    }

    fn is_the_last_sign(&self) -> bool {
        let (epoch, note) = self.notes[0];
        epoch.last_sign == Some(note.key)
    }

    fn is_permitted(&self) -> bool {
        self.fates().any(|(_, fate)| fate.is_some_and(|fate| fate.is_permitted))
    }

    /// The permissions that it had, if the job has changed them.
    fn lost_mode(&self) -> io::Result<Option<u32>> {
        let state = &self.notes[0].1.state;
        let is_alike = discriminant(&Stamp::of(self.path)?) == discriminant(&state.stamp());
        let now = inspect(self.path)?.map(|it| it.mode() & 0o7777);
        Ok(state.mode().filter(|&mode| self.is_permitted() && is_alike && now != Some(mode)))
    }

    fn backups<'a>(&self, journal: &'a Journal) -> impl Iterator<Item = Backup<'a>> {
        self.notes.iter().map(move |(epoch, note)| Backup::of(journal, epoch.number, note.key))
    }

    fn judge(&self, journal: &Journal, linked: &Linked) -> io::Result<Verdict> {
        match &self.notes[0].1.state {
            State::File(content) if content.names > 1 => self.judge_linked(content, journal, linked),
            _ => self.judge_alone(journal, false),
        }
    }

    /// Of the names of one file, that with the first note puts the content back.
    fn judge_linked(&self, content: &Content, journal: &Journal, linked: &Linked) -> io::Result<Verdict> {
        let note = self.notes[0].1;
        let mut aliases = linked.get(&content.inode).cloned().unwrap_or_default();
        // Hosts have their own numbers for devices.
        aliases.retain(|(other, its)| other.rank != note.rank || its.device == content.device);
        let is_first = aliases.first().is_none_or(|(first, _)| first.key == note.key);

        let link = self.backups(journal).find_map(|it| it.link());
        let held = link.as_ref().and_then(|it| it.metadata().ok()).filter(|it| it.ino() == content.inode);
        let is_in_place = inspect(self.path)?.is_some_and(|now| {
            held.as_ref().map_or(now.is_file() && now.ino() == content.inode, |held| is_same_file(&now, held))
        });
        let link = link.filter(|_| held.is_some() && !is_in_place);
        let (action, doubt) = self.judge_alone(journal, link.is_some() && self.is_permitted())?;

        // Without a link each name has its own backup, and nothing says which was made first.
        let is_unordered = held.is_none() && aliases.len() > 1 && Stamp::of(self.path)? != note.state.stamp();
        let differs = |(other, its): &(&Note, &Content)| {
            its.mode != content.mode || other.rank != note.rank && other.state.stamp() != note.state.stamp()
        };
        let tangle = (is_unordered || aliases.iter().any(differs)).then_some(LINKED);
        Ok(match action {
            _ if is_in_place && !is_first => (None, tangle),
            Some(Action::Restore(_, copy)) if is_in_place || link.is_some() => {
                let content = is_first.then(|| (content.clone(), copy));
                (Some(Action::Rejoin { link, content }), doubt.or(tangle))
            }
            Some(_) if !is_in_place => (action, doubt.or(Some(LINKED))),
            _ => (action, doubt.or(tangle)),
        })
    }

    /// As if it had no other name. If it `is_displaced`, what is there now must go even if it has the right bytes.
    fn judge_alone(&self, journal: &Journal, is_displaced: bool) -> io::Result<Verdict> {
        let (Note { state, was_open, .. }, now) = (self.notes[0].1, Stamp::of(self.path)?);
        let (action, is_exact) = match state {
            State::File(_) if self.is_a_sign() && now.len().unwrap_or(0) == 0 => (None, true),
            State::File(content) => self.way_back_to(content, now, is_displaced, journal)?,
            State::Link { target } if self.path.read_link().is_ok_and(|it| it == *target) => (None, true),
            State::Absent | State::Directory { .. } | State::Pipe { .. } if now == state.stamp() => {
                (None, true)
            }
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
        is_displaced: bool,
        journal: &Journal,
    ) -> io::Result<(Option<Action>, bool)> {
        // The first copy counts, and the first checksum from before that.
        let (mut copy, mut wanted) = (None, None);
        for backup in self.backups(journal) {
            if copy.is_none() {
                (copy, wanted) = (backup.copy(), wanted.or(backup.sum()?));
            }
        }
        let is_right = |file: &Path| {
            content.starts(file)
                && wanted.is_none_or(|sum| checksum(file, 0, sum.0).is_ok_and(|it| it == sum))
        };
        let (state, copy) = (State::File(content.clone()), copy.filter(|copy| is_right(copy)));
        if copy.is_none() && wanted.is_none() && now == state.stamp() {
            return Ok((None, true));
        }
        let sum = |file: &Path| checksum(file, 0, content.len).ok();
        let is_intact = match &copy {
            Some(copy) => content.starts(self.path) && sum(copy) == sum(self.path),
            None => is_right(self.path),
        };
        let cut = now.len().filter(|&len| len > content.len).map(|_| Action::Cut(content.clone()));
        // A file that has been moved here may be what another path comes back from.
        let is_needed_whole = || self.path.metadata().map(|it| it.nlink() > 1 && it.ino() != content.inode);
        let can_restore = copy.is_some() || content.len == 0;
        Ok(match is_intact {
            true if is_displaced && can_restore => (Some(Action::Restore(state, copy)), true),
            true if cut.is_none() || !can_restore || !is_needed_whole()? => (cut, true),
            _ if can_restore => (Some(Action::Restore(state, copy)), true),
            _ => (cut, false),
        })
    }
}
