//! Reads the shape of a made-up machine.

/// From the largest to the smallest, each with hwloc's name for it too.
const PARTS: [[&str; 2]; 4] =
    [["socket", "package"], ["numa", "numanode"], ["l3", "l3cache"], ["core", "core"]];
const MOST_CORES: usize = 1 << 16;

/// Reads `socket:2 numa:4 l3:2 core:8`. A part that is left out has a count of 1.
pub(crate) fn parse(text: &str) -> Option<[usize; 4]> {
    let (mut counts, mut next) = ([1; 4], 0);
    for item in text.split([' ', '\t', ',']).filter(|item| !item.is_empty()) {
        let (name, count) = item.split_once(':')?;
        let part = (next..PARTS.len()).find(|&part| PARTS[part].contains(&name))?;
        (counts[part], next) = (count.parse().ok()?, part + 1);
    }
    let cores = counts.iter().try_fold(1usize, |cores, &count| cores.checked_mul(count))?;
    (next > 0 && (1..=MOST_CORES).contains(&cores)).then_some(counts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_come_in_order_and_may_be_left_out() {
        assert_eq!(parse("socket:2 numa:4 l3:2 core:8"), Some([2, 4, 2, 8]));
        assert_eq!(parse("package:2,  core:64"), Some([2, 1, 1, 64]));
        for bad in ["", "core", "core:0", "core:2 l3:2", "core:2 core:2", "die:2", "l3:1000 core:1000"] {
            assert_eq!(parse(bad), None, "{bad}");
        }
    }
}
