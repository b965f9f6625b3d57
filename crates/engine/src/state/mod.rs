//! What one lane holds: its operations, queues, links and channels. All of it is behind the lane's lock.
//!
//! This is only the data. What happens to it is in `protocol/` and `fastpath.rs`.

mod burst;
mod copy_policy;
mod credit;
mod faults;
mod inboxes;
mod lane;
mod limits;
mod link;
mod links;
mod lookout;
mod message;
mod op;
mod parked;
mod reports;
mod spares;

pub use credit::{Credit, Pool};
pub use faults::{Faults, Loss};
pub use inboxes::{Arrival, Departure, Inbox, Inboxes};
pub use lane::{Home, LaneState, MatchState, Pull, UNHELPED, Watch};
pub use limits::{Fare, Limits, OVERHEAD};
pub use link::{Assembly, Backlog, Ordered, Starvation, Stream};
pub use links::{FarLink, Links, NearLink, Terms};
pub use lookout::{Pages, Sighting};
pub use message::{Body, Message};
pub use op::{Op, Stage, Watcher};
pub use parked::{Parked, Send};
