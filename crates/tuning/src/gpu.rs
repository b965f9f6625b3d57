//! The values that steer the use of a GPU's memory.

use std::time::Duration;

use rankwire_settings::Kind;

use crate::knob::{ANY_SIZE, KIB, MIB, NEVER, Time, count, section, size};

section! {
    /// Buffers in device memory.
    gpu: Gpu, for |_, settings|

    /// Whether the ranks of a clique copy from each other's device memory. It is `RANKWIRE_GPU_IPC`.
    ipc: bool = settings.gpu_ipc, Kind::Switch;

    /// Whether reductions and datatypes run as kernels. It is `RANKWIRE_GPU_KERNELS`.
    kernels: bool = settings.gpu_kernels, Kind::Switch;

    /// The bytes of a block of pinned host memory, which is one step of staging.
    block: usize = 512 * KIB, size(4 * KIB, 64 * MIB);

    /// The most blocks that a context pins for pipelines. Each long message that is on its way takes two.
    blocks: usize = 32, count(0, 4096);

    /// The most that it pins besides, for collectives that run on the host.
    pinned: usize = 32 * MIB, ANY_SIZE;

    /// The driver's 2-D copy takes rows from this length. It is slower than a kernel for shorter ones.
    least_row: usize = 512, ANY_SIZE;

    /// To or from the host, it also takes up to this many shorter ones.
    most_rows: usize = 8192, count(0, 1 << 30);

    /// The most allocations of other ranks that stay mapped.
    mappings: usize = 64, count(0, 1 << 16);

    /// The most bytes that those may have, besides each rank's latest. A mapping keeps memory from being reused after its owner has freed it.
    mapped: usize = 8192 * MIB, ANY_SIZE;

    /// The most device memory that is kept between reductions for their partial results.
    spare: usize = 1024 * MIB, ANY_SIZE;

    /// How many irregular datatypes keep a list of their runs on the device.
    tables: usize = 64, count(1, 1 << 16);

    /// A reduction of a shorter vector is copied to the host as a whole, and runs there.
    least_reduced: usize = 256 * KIB, size(1, NEVER);

    /// The same for each rank on a GPU that several share. They take turns there, and each step of a reduction waits for one.
    least_reduced_in_turns: usize = MIB, size(1, NEVER);

    /// The same for the blocks of a collective that only moves data. Longer ones go by messages, from device to device.
    least_moved: usize = 64 * KIB + 1, size(1, NEVER);

    /// How long the first use of an allocation, and each of a pool's memory, waits for the default stream, where a synchronous copy may still be landing.
    settling: Duration = Duration::from_millis(20), Time;
}
