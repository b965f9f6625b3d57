//! A thread that puts call sites into words while the job runs. Reading a large program's debug information takes
//! seconds, for which neither the records nor the end of a job should wait.

use std::collections::HashMap;
use std::io;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use rankwire_job::answer::Frames;
use rankwire_job::logbook::Origin;

use super::note::Place;
use super::text;

/// Gives the program's own frames of a stack in words, innermost first.
pub type Namer = Box<dyn Fn(Vec<Frames>) -> Vec<String>>;

/// It takes an [`Origin`] in the logbook's encoding. A host's ranks have theirs in common.
pub struct Names {
    questions: Sender<Vec<u8>>,
    answers: Receiver<(Vec<u8>, Place)>,
    /// `None` until the answer has been taken.
    known: HashMap<Vec<u8>, Option<Place>>,
}

impl Names {
    pub fn start(new_namer: fn() -> Namer) -> io::Result<Names> {
        let ((questions, tasks), (done, answers)) = (mpsc::channel::<Vec<u8>>(), mpsc::channel());
        thread::Builder::new().spawn(move || {
            let namer = new_namer();
            tasks.into_iter().try_for_each(|origin| {
                let frames = match Origin::decode(&origin) {
                    Origin::Stack(stack) => namer(stack),
                    Origin::Words(words) => vec![words],
                    Origin::Unknown => Vec::new(),
                };
                let mut frames = frames.iter().map(|words| text::place(words));
                done.send((origin, Place { here: frames.next(), caller: frames.next() })).ok()
            })
        })?;
        Ok(Names { questions, answers, known: HashMap::new() })
    }

    pub fn ask(&mut self, origin: &[u8]) {
        if !self.known.contains_key(origin) {
            self.known.insert(origin.into(), None);
            _ = self.questions.send(origin.into());
        }
    }

    /// It waits for the answer.
    pub fn get(&mut self, origin: &[u8]) -> Place {
        self.ask(origin);
        loop {
            if let Some(Some(place)) = self.known.get(origin) {
                return place.clone();
            }
            let Ok((asked, place)) = self.answers.recv() else { return Place::default() };
            self.known.insert(asked, Some(place));
        }
    }
}
