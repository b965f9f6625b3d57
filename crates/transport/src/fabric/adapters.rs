//! Dealing a host's adapters to its ranks.

use rankwire_sys::adapters::Adapter;

/// Which of these a rank should take that runs on those CPUs, and has that place among its host's ranks.
pub fn deal(adapters: &[Adapter], cpus: &[usize], place: usize) -> usize {
    let is_near = |&index: &usize| cpus.iter().any(|cpu| adapters[index].near_cpus.contains(cpu));
    let near = Vec::from_iter((0..adapters.len()).filter(is_near));
    let choice = if near.is_empty() { Vec::from_iter(0..adapters.len()) } else { near };
    choice.get(turn(place, choice.len())).copied().unwrap_or(0)
}

/// The sum of the place's digits. Its remainder alone would give a socket's ranks one adapter, where a launcher puts
/// ranks on the sockets in turn.
fn turn(place: usize, base: usize) -> usize {
    if place == 0 || base < 2 { 0 } else { (place + turn(place / base, base)) % base }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 16 ranks get each of four adapters, of which two are near each socket of eight CPUs.
    fn shares(cpus_of: impl Fn(usize) -> Vec<usize>) -> [usize; 4] {
        let adapters = [0, 0, 8, 8].map(|first| Adapter { near_cpus: (first..first + 8).collect(), rate: 0 });
        let mut shares = [0; 4];
        (0..16).for_each(|place| shares[deal(&adapters, &cpus_of(place), place)] += 1);
        shares
    }

    #[test]
    fn ranks_share_the_adapters_near_them_evenly() {
        assert_eq!(shares(|place| vec![place]), [4; 4]);
        assert_eq!(shares(|place| vec![place % 2 * 8 + place / 2]), [4; 4]);
        assert_eq!(shares(|_| (0..16).collect()), [4; 4]);
        assert_eq!(shares(|place| vec![8 + place % 8]), [0, 0, 8, 8]);
        assert_eq!(shares(|_| vec![99]), [4; 4]);
    }
}
