//! The settings that decide which transport joins two ranks.

use std::time::Duration;

use crate::Settings;
use crate::lists::{Cliques, parse_cliques};

impl Settings {
    /// `None` if there is no list.
    fn lists(&self, transport: &str) -> Option<bool> {
        Some(self.transports.as_ref()?.to_string_lossy().split(',').any(|name| name.trim() == transport))
    }

    pub fn allows_shm(&self) -> bool {
        !self.nolocal && self.lists("shm").unwrap_or(true)
    }

    pub fn allows_tcp(&self) -> bool {
        self.lists("tcp").unwrap_or(true)
    }

    /// Between jobs on one machine they stand in for shared memory, and for a fabric.
    pub fn allows_unix_sockets(&self) -> bool {
        self.allows_shm() || !self.allows_tcp()
    }

    /// `None` if that is left to the hardware.
    pub fn allows_fabric(&self) -> Option<bool> {
        self.lists("fabric")
    }

    /// The network timeout, which may be for ever.
    pub fn longest_silence(&self) -> Duration {
        if self.network_timeout == 0 {
            Duration::MAX
        } else {
            Duration::from_secs(self.network_timeout as u64)
        }
    }

    /// Gives the number of the clique that the user has put a rank in, or `None` if it stands alone.
    pub fn clique_finder(&self) -> impl Fn(usize) -> Option<usize> {
        let listed = self.cliques.as_ref().and_then(|text| parse_cliques(&text.to_string_lossy()));
        let only = || vec![(self.clique_low.unwrap_or(0)..=self.clique_high.unwrap_or(usize::MAX), 0)];
        let cliques = if self.allows_shm() { listed.unwrap_or_else(only) } else { Cliques::new() };
        move |rank| {
            let (ranks, number) = cliques.get(cliques.partition_point(|(ranks, _)| *ranks.end() < rank))?;
            ranks.contains(&rank).then_some(*number)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cliques(variables: &[(&str, &str)]) -> String {
        let find = Settings::from_variables(variables.iter().copied()).unwrap();
        (0..7)
            .map(find.clique_finder())
            .map(|clique| clique.map_or("-".into(), |number| number.to_string()))
            .collect()
    }

    #[test]
    fn listed_ranks_are_together_and_the_rest_alone() {
        assert_eq!(cliques(&[]), "0000000");
        assert_eq!(cliques(&[("RANKWIRE_CLIQUES", " * ")]), "0000000");
        assert_eq!(cliques(&[("RANKWIRE_CLIQUES", "(0..3)(4,5)")]), "000011-");
        assert_eq!(cliques(&[("MPICH_SHM_CLICKS", "( 5, 0 ), (1 .. 2, 6..9999999999)")]), "011--01");
        assert_eq!(cliques(&[("MPICH_SHM_LOW", "2"), ("MPICH_SHM_HIGH", "4")]), "--000--");
        assert_eq!(cliques(&[("RANKWIRE_CLIQUES", "*"), ("MPIR_CVAR_NOLOCAL", "1")]), "-------");
        assert_eq!(cliques(&[("RANKWIRE_TRANSPORTS", "TCP, fabric")]), "-------");
    }

    #[test]
    fn bad_lists_are_refused() {
        for text in ["0,1", "(0,1", "()", "(0)(0)", "(0..2)(1)", "(3..1)", "(-1)", "(a)", "(0))", "(0)x(1)"] {
            assert!(Settings::from_variables([("RANKWIRE_CLIQUES", text)]).is_err(), "{text}");
        }
        let error = Settings::from_variables([("RANKWIRE_TRANSPORTS", "shm,ucx")]).unwrap_err().to_string();
        assert_eq!(error, r#"RANKWIRE_TRANSPORTS="shm,ucx" is not a list from shm, tcp and fabric"#);
    }
}
