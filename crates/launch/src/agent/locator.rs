//! A thread that finds the calls in the ranks' answers, and the stacks of those that give none. Reading a large program's debug information takes
//! seconds, for which the agent must not fall silent.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use rankwire_sys::process::Sample;

use super::caller;
use super::message::Standing;
use super::unwinder::Unwinder;

/// Its thread ends once it is dropped.
pub struct Locator {
    /// Each answer goes with its rank's place, and on the way there with its process.
    work: Sender<(usize, Standing, Option<i32>)>,
    results: Receiver<(usize, Standing)>,
    /// The answers that have not come back.
    pending: BTreeMap<usize, Standing>,
}

impl Locator {
    pub fn start() -> Locator {
        let ((work, tasks), (done, results)) = (mpsc::channel::<(_, Standing, _)>(), mpsc::channel());
        let serve = move || {
            let (symbolizer, mut unwinder) = (caller::symbolizer(), Unwinder::default());
            tasks.into_iter().try_for_each(|(place, mut answer, process)| {
                match &mut answer {
                    Standing::InMpi(it) => {
                        it.scenes.iter_mut().for_each(|it| caller::locate(&symbolizer, it, process))
                    }
                    Standing::Outside(Some(it)) => {
                        let stack =
                            Sample::take(it.process).map(|sample| unwinder.stack_of(it.process, &sample));
                        it.frames = caller::outline(&symbolizer, stack.unwrap_or_default(), it.process)
                    }
                    _ => {}
                }
                done.send((place, answer)).ok()
            })
        };
        // Without the thread, the answers stay as they are.
        let _ = thread::Builder::new().spawn(serve);
        Locator { work, results, pending: BTreeMap::new() }
    }

    pub fn add(&mut self, place: usize, answer: Standing, process: Option<i32>) {
        self.pending.insert(place, answer.clone());
        let _ = self.work.send((place, answer, process));
    }

    /// The answers that are done. If it `is_late`, the others too, without their calls.
    pub fn take(&mut self, is_late: bool) -> Vec<(usize, Standing)> {
        let done = self.results.try_iter().filter(|(place, _)| self.pending.remove(place).is_some());
        let mut answers: Vec<_> = done.collect();
        if is_late {
            answers.extend(std::mem::take(&mut self.pending));
        }
        answers
    }

    pub fn is_idle(&self) -> bool {
        self.pending.is_empty()
    }
}
