//! The stack of a rank that is outside MPI, and so cannot give it itself.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use elf::ElfStream;
use elf::abi::PT_LOAD;
use elf::endian::AnyEndian;
use framehop::{CacheNative, ExplicitModuleSectionInfo, MayAllocateDuringUnwind, Module};
use framehop::{UnwindRegsNative, Unwinder as _, UnwinderNative};
use rankwire_job::answer::Frames;
use rankwire_sys::process::{Mapped, Maps, Sample};

use super::caller::path_of;

pub const MOST_FRAMES: usize = 64;

type Bytes = Arc<[u8]>;

/// What a file says about unwinding its code.
struct Tables {
    sections: ExplicitModuleSectionInfo<Bytes>,
    /// For each segment, where it is in the file, and its address there.
    segments: Vec<(std::ops::Range<u64>, u64)>,
}

impl Tables {
    fn read(path: &Path) -> Option<Tables> {
        let mut file = ElfStream::<AnyEndian, _>::open_stream(File::open(path).ok()?).ok()?;
        let mut section = |name| {
            let header = *file.section_header_by_name(name).ok()??;
            Some((
                header.sh_addr..header.sh_addr + header.sh_size,
                Bytes::from(file.section_data(&header).ok()?.0),
            ))
        };
        let ((eh_frame_svma, eh_frame), (eh_frame_hdr_svma, eh_frame_hdr)) =
            (section(".eh_frame").unzip(), section(".eh_frame_hdr").unzip());
        let loaded = file.segments().iter().filter(|it| it.p_type == PT_LOAD);
        Some(Tables {
            sections: ExplicitModuleSectionInfo {
                eh_frame_svma,
                eh_frame,
                eh_frame_hdr_svma,
                eh_frame_hdr,
                ..Default::default()
            },
            segments: loaded.map(|it| (it.p_offset..it.p_offset + it.p_filesz, it.p_vaddr)).collect(),
        })
    }

    /// For the mapping that holds that address.
    fn module(&self, mapped: &Mapped, address: u64) -> Option<Module<Bytes>> {
        let offset = address - mapped.addresses.start + mapped.offset;
        let (in_file, start) = self.segments.iter().find(|(in_file, _)| in_file.contains(&offset))?;
        let base = address.wrapping_sub(start + offset - in_file.start);
        Some(Module::new(String::new(), mapped.addresses.clone(), base, self.sections.clone()))
    }
}

/// It keeps the files' tables, which a host's ranks have in common.
#[derive(Default)]
pub struct Unwinder(HashMap<PathBuf, Option<Tables>>);

impl Unwinder {
    /// Innermost first. The sample is of a thread in that process.
    pub fn stack_of(&mut self, process: i32, sample: &Sample) -> Vec<Frames> {
        let &Sample { counter, stack_pointer, frame_pointer, link, .. } = sample;
        let mut read = |address: u64| sample.word(address).ok_or(());
        #[cfg(target_arch = "x86_64")]
        let mut registers = UnwindRegsNative::new(link, stack_pointer, frame_pointer);
        #[cfg(target_arch = "aarch64")]
        let mut registers = {
            let mask = framehop::aarch64::PtrAuthMask(rankwire_sys::process::ADDRESS_BITS as u64);
            UnwindRegsNative::new_with_ptr_auth_mask(mask, link, stack_pointer, frame_pointer)
        };
        let maps = Maps::of(process);
        let (mut next, mut frames) =
            (Some(framehop::FrameAddress::from_instruction_pointer(counter)), Vec::new());
        // After a call through a bad pointer, the return address is still where the call has put it.
        if maps.find(counter).is_none_or(|mapped| !mapped.is_executable) {
            let mut caller = Some(link);
            if cfg!(target_arch = "x86_64") {
                caller = sample.word(stack_pointer);
                registers.set_sp(stack_pointer.wrapping_add(8));
            }
            next = caller.and_then(framehop::FrameAddress::from_return_address);
        }
        while let Some(frame) = next.filter(|_| frames.len() < MOST_FRAMES) {
            let address = frame.address_for_lookup();
            let Some(mapped) = maps.find(address) else { break };
            let offsets = vec![address - mapped.addresses.start + mapped.offset];
            frames.push(Frames { file: mapped.path.clone().into(), offsets });
            // Code without tables, such as the kernel's own library, is unwound by its frame pointer.
            let tables = self
                .0
                .entry(mapped.path.clone())
                .or_insert_with_key(|file| Tables::read(&path_of(file, Some(process))));
            let (mut unwinder, mut cache) =
                (UnwinderNative::<Bytes, MayAllocateDuringUnwind>::new(), CacheNative::new());
            tables
                .iter()
                .filter_map(|it| it.module(mapped, address))
                .for_each(|module| unwinder.add_module(module));
            let caller = unwinder.unwind_frame(frame, &mut registers, &mut cache, &mut read);
            next = caller.ok().flatten().and_then(framehop::FrameAddress::from_return_address);
        }
        frames
    }
}
