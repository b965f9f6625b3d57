//! Making progress, waiting, and telling the agent what a rank waits for.

mod assist;
mod attend;
mod stall;
mod wait;
