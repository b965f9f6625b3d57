//! How Lustre spreads a file over its servers. It shows that as an extended attribute, a `lov_user_md`.

use std::fs::File;
use std::io;
use std::path::Path;

use rustix::fs::{self, OFlags, XattrFlags};

pub(crate) const FILE_SYSTEM: u32 = 0x0bd0_0bd0;
/// `O_LOV_DELAY_CREATE`: a file that is created with these flags has no layout yet.
pub const DELAY_LAYOUT: i32 = OFlags::NOCTTY.union(OFlags::ASYNC).bits() as i32;

const ATTRIBUTE: &str = "lustre.lov";
const PLAIN: u32 = 0x0bd1_0bd0;
const IN_A_POOL: u32 = 0x0bd3_0bd0;
const RAID_0: u32 = 1;
/// Linux's limit for an attribute. This one lists the servers.
const LONGEST_ATTRIBUTE: usize = 1 << 16;

/// In a request, what is missing is the directory's default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Striping {
    /// The bytes that one server has in a row.
    pub unit: Option<u32>,
    /// The number of servers. The greatest asks for all.
    pub factor: Option<u16>,
    pub first_server: Option<u16>,
}

impl Striping {
    fn encode(self) -> Vec<u8> {
        let [factor, first] =
            [self.factor.unwrap_or(0), self.first_server.unwrap_or(u16::MAX)].map(u16::to_le_bytes);
        let [magic, pattern, unit] = [PLAIN, RAID_0, self.unit.unwrap_or(0)].map(u32::to_le_bytes);
        // The zeroes are the object's id, which is Lustre's to choose.
        [&magic[..], &pattern, &[0; 16], &unit, &factor, &first].concat()
    }

    /// `None` for a layout of several parts.
    fn decode(bytes: &[u8]) -> Option<Striping> {
        let word = |offset: usize| Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?));
        let (unit, factor) = (word(24).filter(|&it| it > 0), Some(word(28)? as u16).filter(|&it| it > 0));
        matches!(word(0)?, PLAIN | IN_A_POOL).then_some(Striping { unit, factor, first_server: None })
    }

    /// `None` unless the file is on Lustre, and has one layout throughout.
    pub fn of(file: &File) -> Option<Striping> {
        fs::fstatfs(file).ok().filter(|system| system.f_type as u32 == FILE_SYSTEM)?;
        let mut bytes = vec![0; LONGEST_ATTRIBUTE];
        let len = fs::fgetxattr(file, ATTRIBUTE, &mut bytes[..]).ok()?;
        Striping::decode(&bytes[..len])
    }

    /// The file must have been created with [`DELAY_LAYOUT`].
    pub fn apply(self, file: &File) -> io::Result<()> {
        Ok(fs::fsetxattr(file, ATTRIBUTE, &self.encode(), XattrFlags::empty())?)
    }
}

pub fn holds(directory: &Path) -> bool {
    fs::statfs(directory).is_ok_and(|system| system.f_type as u32 == FILE_SYSTEM)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_layout_has_the_fields_of_lov_user_md() {
        let striping = Striping { unit: Some(4 << 20), factor: Some(8), first_server: None };
        let mut bytes = striping.encode();
        assert_eq!(bytes[..8], [0xd0, 0x0b, 0xd1, 0x0b, 1, 0, 0, 0]);
        assert_eq!(bytes[24..], [0, 0, 0x40, 0, 8, 0, 0xff, 0xff]);
        assert_eq!(Striping::decode(&bytes), Some(striping));
        assert_eq!(Striping::decode(&bytes[..30]), None);
        // That of a progressive layout.
        bytes[2] = 0xd6;
        assert_eq!(Striping::decode(&bytes), None);
    }
}
