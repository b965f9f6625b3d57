//! What a rank shares with its agent: the control page, questions and answers, and the profiler's log.

pub mod answer;
pub mod bulletin;
pub mod control;
pub mod fates;
pub mod logbook;
mod page;
pub mod presence;
