//! The memory that is open to the peers' puts and gets.

use std::collections::HashMap;

use rankwire_datatype::Buffer;

use super::libfabric::Registration;
use crate::network::Landing;

/// A provider's cache may give two registrations the same landing.
#[derive(Default)]
pub struct Exposed(HashMap<Landing, Vec<(Registration, Buffer)>>);

impl Exposed {
    pub fn add(&mut self, landing: Landing, registration: Registration, memory: &Buffer) {
        let all = self.0.entry(landing).or_default();
        all.push((registration, memory.clone()));
        // Nobody says which of them is concealed, so the longest stays to the last.
        all.sort_by_key(|(_, memory)| std::cmp::Reverse(memory.len()));
    }

    pub fn remove(&mut self, landing: Landing) -> Option<Registration> {
        let all = self.0.get_mut(&landing)?;
        let (registration, _) = all.pop()?;
        if all.is_empty() {
            self.0.remove(&landing);
        }
        Some(registration)
    }

    /// For an access that has come in messages.
    pub fn part(&self, landing: Landing, offset: u64, len: u64) -> Option<Buffer> {
        let (_, memory) = self.0.get(&landing)?.first()?;
        let end = offset.checked_add(len).filter(|&end| end <= memory.len() as u64)?;
        memory.contiguous_part(offset as usize..end as usize)
    }
}
