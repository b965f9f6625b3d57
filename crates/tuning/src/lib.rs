//! Every threshold, copy policy and choice of algorithm, as one value.
//!
//! [`Tuning::new`] derives it from a machine, the number of ranks there, and the settings. It is pure, so all
//! ranks of a host get the same. Each field is declared once, with its help and its range, and `RANKWIRE_TUNING`
//! can set any. The few values that are compiled in are in [`fixed`].

mod collectives;
pub mod fixed;
mod gpu;
mod host;
mod knob;
mod messages;
#[cfg(test)]
mod tests;
mod waiting;

pub use collectives::{Algorithm, Case, Collectives, Fact, Facts, NodeCollectives, Operation};
pub use gpu::Gpu;
pub use host::Host;
pub use knob::{Knob, NEVER};
pub use messages::{Copying, Messages, Networks, SharedMemory};
use rankwire_settings::Settings;
use rankwire_sys::topology::Machine;
pub use waiting::Waiting;

macro_rules! sections {
    ($($section:ident: $type:ty,)+) => {
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub struct Tuning {
            pub host: Host,
            $(pub $section: $type,)+
        }

        impl Tuning {
            fn derive(host: Host, settings: &Settings) -> Tuning {
                Tuning { $($section: <$type>::new(&host, settings),)+ host }
            }

            pub fn knobs() -> impl Iterator<Item = &'static Knob> {
                [$(<$type>::KNOBS),+].into_iter().flatten()
            }
        }
    };
}

sections! {
    wait: Waiting,
    message: Messages,
    shm: SharedMemory,
    copy: Copying,
    net: Networks,
    coll: Collectives,
    node: NodeCollectives,
    gpu: Gpu,
}

/// A part of `RANKWIRE_TUNING` that is wrong.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum TuningError {
    #[error("RANKWIRE_TUNING has {0:?}, which is not of the form name=value")]
    Malformed(String),
    #[error("RANKWIRE_TUNING has the unknown name {0:?}; `rankwire info` lists the names")]
    Unknown(String),
    #[error("RANKWIRE_TUNING has {name}={value:?}, which is not {wanted}")]
    OutOfRange { name: &'static str, value: String, wanted: String },
}

impl Tuning {
    /// For a host with that many ranks.
    pub fn new(machine: Machine, ranks: usize, settings: &Settings) -> Result<Tuning, TuningError> {
        let made_up = settings.made_up_topology().map(Machine::made_up);
        let host = Host { machine: made_up.unwrap_or(machine), ranks, is_made_up: made_up.is_some() };
        let mut tuning = Tuning::derive(host, settings);
        let typed = settings.tuning.as_deref().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        for item in typed.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            let (name, value) = item.split_once('=').ok_or_else(|| TuningError::Malformed(item.into()))?;
            let (name, value) = (name.trim(), value.trim());
            let knob = Tuning::knobs().find(|knob| knob.name == name);
            let Knob { name, set, takes, .. } = knob.ok_or_else(|| TuningError::Unknown(name.into()))?;
            set(&mut tuning, value).ok_or_else(|| TuningError::OutOfRange {
                name,
                value: value.into(),
                wanted: takes(),
            })?;
        }
        Ok(tuning)
    }

    /// The defaults for that many ranks, on that many cores under one cache.
    pub fn of_cores(cores: usize, ranks: usize) -> Tuning {
        let host = Host { machine: Machine::made_up([1, 1, 1, cores]), ranks, is_made_up: true };
        Tuning::derive(host, &Settings::default())
    }

    /// What is wrong in the settings is so on any machine.
    pub fn check(settings: &Settings) -> Result<(), TuningError> {
        Tuning::new(Machine::made_up([1; 4]), 1, settings).map(drop)
    }
}
