//! What a rank answers when Rankwire's own launcher asks how it stands.

use std::ffi::OsString;
use std::time::Duration;

use crate::bulletin::LONGEST_ANSWER;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Answer {
    /// Since the question, each thread that waits in MPI has looked for work and found none.
    pub is_stalled: bool,
    /// It changes whenever the rank sends or receives a frame, or a thread ends a wait.
    pub activity: u64,
    /// The frames that it has sent over networks, less those that it has received.
    pub frames_owed: i64,
    /// These three count only if it is stalled.
    pub doubt: Option<Doubt>,
    pub callers: Callers,
    pub threads: Threads,
    /// The depths of its queues.
    pub posted: u64,
    pub unexpected: u64,
    pub backlog: u64,
    /// One for each thread that is in MPI, if they were asked for.
    pub scenes: Vec<Scene>,
}

/// Which of a rank's threads may call MPI.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Callers {
    /// Only the one that is stalled. Another may still start a session, but cannot reach the world's communicators.
    One,
    #[default]
    Any,
    /// It has had a session, and so may wait for any thread of any rank to start one.
    Sessions,
}

/// What the program's threads outside MPI are doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Threads {
    /// There are none, or only another thread can wake each. The number changes if any runs, starts or ends.
    Asleep(u64),
    /// One waits for something outside the process, or cannot be seen.
    #[default]
    Waiting,
    /// One runs, or has a timer.
    Busy,
    /// The first thread is not asleep, so the program is at work.
    MainIsAwake,
}

/// Why a rank that is stalled may go on all the same. The later reasons are the likelier in a healthy job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Doubt {
    Threads,
    Debugger,
    Alarm,
    /// The program completes a request by itself.
    OwnRequest,
    InFlight,
    BusyThreads,
    OtherJobs,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scene {
    /// The rank gives this, and its agent turns it into the next two.
    pub stack: Vec<Frames>,
    pub call: Option<String>,
    /// The place of the call in words, with its line where there is debug information. A script's rank gives it itself.
    pub source: Option<String>,
    pub waited: Duration,
    /// The first few, and how many more there are.
    pub needs: Vec<Need>,
    pub more_needs: usize,
}

/// Frames that follow each other on a stack, and whose code is in one file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frames {
    /// Its path, as the kernel shows it to the rank.
    pub file: OsString,
    pub offsets: Vec<u64>,
}

/// Something that a call waits for. The three parts make a phrase: "a message from", rank 1, "with tag 7".
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Need {
    pub what: String,
    pub peer: Party,
    pub detail: String,
    /// Where the communicator that it ends with was made.
    pub origin: Option<Whereabouts>,
}

/// A place in the program. The agent turns a stack into words.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Whereabouts {
    Stack(Vec<Frames>),
    Words(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Party {
    /// In the world.
    Rank(u32),
    Any,
    OtherJob,
}

impl Answer {
    /// If it does not fit, it is cut down. The first scene always stays.
    pub fn encode(mut self) -> Vec<u8> {
        loop {
            match postcard::to_stdvec(&self) {
                Ok(bytes) if bytes.len() <= LONGEST_ANSWER => return bytes,
                _ => self.shorten().expect("the rest is a few numbers"),
            }
        }
    }

    /// Drops the part that tells the least: an origin, a further scene, the outermost frames, or else a long text.
    fn shorten(&mut self) -> Option<()> {
        let needs = self.scenes.iter_mut().flat_map(|scene| &mut scene.needs);
        if needs.rev().any(|need| need.origin.take().is_some()) {
            return Some(());
        }
        let [scene] = &mut self.scenes[..] else { return self.scenes.pop().map(drop) };
        (scene.stack.pop().map(drop))
            .or_else(|| scene.source.take().map(drop))
            .or_else(|| scene.needs.pop().map(|_| scene.more_needs += 1))
    }

    pub fn decode(bytes: &[u8]) -> Option<Answer> {
        postcard::from_bytes(bytes).ok()
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    /// Its stack and its three origins each pass through two files with paths of that length.
    fn scene(path: usize) -> Scene {
        let stack = vec![Frames { file: "x".repeat(path).into(), offsets: vec![1 << 20; 10] }; 2];
        let origin = Some(Whereabouts::Stack(stack.clone()));
        let need = Need { what: "a message from".into(), peer: Party::Any, detail: String::new(), origin };
        Scene { stack, needs: vec![need; 3], ..Scene::default() }
    }

    #[test]
    fn a_scene_that_is_too_long_loses_its_origins_and_then_its_outer_frames() {
        // For each scene that arrives, its files, needs and origins.
        let kept = |scenes| {
            let Answer { scenes, .. } =
                Answer::decode(&Answer { scenes, ..Answer::default() }.encode()).unwrap();
            let count = |it: &Scene| {
                [it.stack.len(), it.needs.len(), it.needs.iter().flat_map(|it| &it.origin).count()]
            };
            Vec::from_iter(scenes.iter().map(count))
        };
        assert_eq!(kept(vec![scene(100)]), [[2, 3, 3]]);
        assert_eq!(kept(vec![scene(800)]), [[2, 3, 1]]);
        assert_eq!(kept(vec![scene(800); 3]), [[2, 3, 0]; 2]);
        assert_eq!(kept(vec![scene(3000); 2]), [[1, 3, 0]]);
        assert_eq!(kept(vec![Scene { source: Some("x".repeat(5000)), ..scene(4095) }]), [[0, 3, 0]]);
    }
}
