//! The name of a port: the number of its Unix socket, its token, and its TCP addresses if it has any.

use std::fmt;

use rankwire_engine::{Contact, Secret};

/// What fits in `MPI_MAX_PORT_NAME`, in both ABIs.
const LONGEST: usize = 255;

#[derive(Clone, PartialEq, Eq)]
pub struct PortName {
    pub number: u64,
    pub token: Secret,
    pub contact: Contact,
}

impl PortName {
    pub fn socket_name(&self) -> String {
        format!("rankwire-port-{:016x}", self.number)
    }

    pub fn parse(name: &str) -> Option<PortName> {
        let mut fields = name.trim().strip_prefix("rankwire:")?.split('/');
        let mut word = || u64::from_str_radix(fields.next()?, 16).ok();
        let (number, token, neighbourhood) = (word()?, Secret([word()?, word()?]), word()?);
        let port = fields.next()?.parse().ok()?;
        let addresses = fields.map(str::parse).collect::<Result<_, _>>().ok()?;
        Some(PortName {
            number,
            token,
            contact: Contact { neighbourhood, port, addresses, ..Contact::default() },
        })
    }
}

impl fmt::Display for PortName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let PortName {
            number,
            token: Secret([first, second]),
            contact: Contact { neighbourhood, port, addresses, .. },
        } = self;
        let mut name =
            format!("rankwire:{number:016x}/{first:016x}/{second:016x}/{neighbourhood:016x}/{port}");
        for field in addresses.iter().map(|address| format!("/{address}")) {
            if name.len() + field.len() <= LONGEST {
                name += &field;
            }
        }
        f.write_str(&name)
    }
}
