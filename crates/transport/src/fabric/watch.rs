//! Telling a peer that has gone from one that is computing.
//!
//! Silence alone proves nothing. A silent peer is pinged, so that the provider has a send that can fail.
//! Providers over TCP only keep dialling, so there we ask the peer's kernel.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use rankwire_sys::socket::{Answer, Knock};

/// Time is counted in ticks that only a poll advances, so our own absence is never held against a peer.
pub const TICKS_IN_TIMEOUT: u32 = 10;

const TICKS_BEFORE_KNOCK: u32 = 3;
const TICKS_FOR_KNOCK: u32 = 5;

#[derive(Default)]
pub struct Watch {
    silent_ticks: u32,
    /// With the ticks for which it has gone unanswered.
    knock: Option<(Knock, u32)>,
}

impl Watch {
    /// Pings grow ever rarer, for they pile up at a peer that is computing.
    pub fn wants_ping(&self) -> bool {
        self.silent_ticks >= 2 && self.silent_ticks.is_power_of_two()
    }

    pub fn has_timed_out(&self) -> bool {
        self.silent_ticks >= TICKS_IN_TIMEOUT
    }

    /// Fails if the peer is known to be gone or out of reach.
    pub fn tick(&mut self, listener: Option<SocketAddr>, tick: Duration) -> io::Result<()> {
        self.silent_ticks = self.silent_ticks.saturating_add(1);
        match listener {
            Some(address) if self.silent_ticks >= TICKS_BEFORE_KNOCK => {
                self.knock(address, tick).map_err(|error| io::Error::other(format!("{address}: {error}")))
            }
            _ => Ok(()),
        }
    }

    fn knock(&mut self, address: SocketAddr, tick: Duration) -> io::Result<()> {
        if let Some((knock, unanswered)) = &mut self.knock {
            match knock.answer()? {
                Answer::There => return Ok(()),
                Answer::NotYet => {
                    *unanswered += 1;
                    return if *unanswered < TICKS_FOR_KNOCK {
                        Ok(())
                    } else {
                        Err(io::ErrorKind::TimedOut.into())
                    };
                }
                Answer::Closed => {}
            }
        }
        self.knock = Knock::new(address, tick)?.map(|knock| (knock, 0));
        Ok(())
    }
}
