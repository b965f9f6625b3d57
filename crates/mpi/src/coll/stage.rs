//! Short collectives on device memory. Each copy from or to a device takes microseconds, however short it is. So their
//! arrays go to the host in one piece, and the call runs there.

use rankwire_datatype::{Buffer, MemoryKind};
use rankwire_engine::Engine;
use rankwire_gpu::Device;

use super::blocks::{Blocks, Items, Room};
use super::op::Reduction;
use crate::Result;
use crate::scratch::Scratch;

/// What a call does with an array.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Usage {
    Read,
    Written,
    Both,
}

/// The copies that a plan works on.
pub struct Stage {
    engine: &'static Engine,
    /// On the host, and on the device.
    arrays: Vec<(Buffer, Buffer, Usage)>,
    rooms: Vec<Room>,
}

/// The shortest vector that is reduced on that device.
pub(super) fn least_reduced(engine: &Engine, device: Device) -> usize {
    match device.id().map(|gpu| engine.ranks_on_gpu(gpu)) {
        Some(ranks @ 2..) => device.tuning().least_reduced_in_turns.saturating_mul(ranks),
        _ => device.tuning().least_reduced,
    }
}

impl Stage {
    pub(super) fn new(engine: &'static Engine) -> Stage {
        Stage { engine, arrays: Vec::new(), rooms: Vec::new() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.arrays.is_empty()
    }

    fn copy_of(&mut self, items: &Items, usage: Usage) -> Items {
        let (room, copy) = items.staging_room();
        self.rooms.push(room);
        self.arrays.push((copy.buffer(), items.buffer(), usage));
        copy
    }

    /// An array of a reduction.
    pub(super) fn items(&mut self, items: &Items, usage: Usage) -> Items {
        let (_, span) = items.datatype().span(items.count());
        let is_short = items.kind().device().is_some_and(|it| span < least_reduced(self.engine, it));
        if is_short { self.copy_of(items, usage) } else { items.clone() }
    }

    pub(super) fn reduction(&mut self, Reduction { input, op }: &Reduction) -> Reduction {
        Reduction { input: self.items(input, Usage::Read), op: op.clone() }
    }

    pub(super) fn blocks(&mut self, blocks: &Blocks, usage: Usage) -> Blocks {
        match blocks {
            Blocks::Even(items, each) if is_short_block(items.kind(), items.datatype().span(*each).1) => {
                Blocks::Even(self.copy_of(items, usage), *each)
            }
            _ => blocks.clone(),
        }
    }

    pub(super) fn block(&mut self, block: &Buffer, usage: Usage) -> Buffer {
        if !is_short_block(block.kind(), block.len()) {
            return block.clone();
        }
        let room = Scratch::new(block.len());
        let copy = room.buffer();
        self.rooms.push(Room::Host(room));
        self.arrays.push((copy.clone(), block.clone(), usage));
        copy
    }

    pub(super) fn load(&self) {
        for (host, device, _) in self.arrays.iter().filter(|(.., usage)| *usage != Usage::Written) {
            host.copy_from(device, device.len());
        }
    }

    /// After an error a copy may be uninitialised, and must not reach the program.
    pub(super) fn store(&self, result: Result) -> Result {
        for (host, device, _) in
            self.arrays.iter().filter(|(.., usage)| *usage != Usage::Read && result.is_ok())
        {
            device.copy_from(host, host.len());
        }
        result
    }
}

fn is_short_block(kind: MemoryKind, len: usize) -> bool {
    kind.device().is_some_and(|it| len < it.tuning().least_moved)
}
