//! Making progress, waiting, and telling the agent what a rank waits for.

mod attend;
mod stall;
mod wait;
