//! The kinds of memory that buffers may be in, as info objects name them.

use std::sync::Mutex;

use rankwire_mpi::Info;
use rankwire_settings::Settings;

use crate::process;
use crate::table::lock;

const SUPPORTED: &str = "mpi_memory_alloc_kinds";
const ASSERTED: &str = "mpi_assert_memory_alloc_kinds";

/// What sessions have asked for. A program looks for its own words in the answer.
static ASKED: Mutex<Vec<String>> = Mutex::new(Vec::new());

fn split(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|kind| !kind.is_empty())
}

/// A kind may be followed by restrictors, as in `cuda:device`.
fn is_supported(kind: &str) -> bool {
    let kind = kind.to_ascii_lowercase();
    let mut words = kind.split(':');
    let restrictors: &[&str] = match words.next() {
        Some("system") => &[],
        Some("mpi") => &["alloc_mem", "win_allocate", "win_allocate_shared"],
        Some("cuda") if process::has_gpu_driver() => &["device", "managed", "host"],
        _ => return false,
    };
    words.all(|word| restrictors.contains(&word))
}

/// Takes note of a new session's request.
pub fn ask(given: &Info) {
    let (list, mut asked) = (given.get(SUPPORTED).unwrap_or_default().to_string_lossy(), lock(&ASKED));
    for kind in split(&list) {
        if !asked.iter().any(|known| known == kind) {
            asked.push(kind.into());
        }
    }
}

/// [`Info::update_known`], which also takes the program's assertion if all its kinds are supported.
pub fn update(known: &mut Info, given: &Info) {
    let before = known.get(ASSERTED).map(ToOwned::to_owned);
    known.update_known(given);
    before.inspect(|list| known.set(ASSERTED, list));
    if let Some(list) = given.get(ASSERTED).filter(|list| split(&list.to_string_lossy()).all(is_supported)) {
        known.set(ASSERTED, list);
    }
}

/// An object's hints as the program gets them.
pub fn added_to(mut hints: Info) -> Info {
    let of_job = process::with_settings(|Settings { memory_alloc_kinds, .. }| memory_alloc_kinds.clone());
    let all = format!("mpi,system,cuda,{},{}", of_job.unwrap_or_default().display(), lock(&ASKED).join(","));
    let mut kinds = Vec::new();
    for kind in split(&all).filter(|kind| is_supported(kind)) {
        let fits = kinds.join(",").len() + 1 + kind.len() < crate::abi::MPI_MAX_INFO_VAL as usize;
        if fits && !kinds.contains(&kind) {
            kinds.push(kind);
        }
    }
    hints.set(SUPPORTED, kinds.join(","));
    hints
}
