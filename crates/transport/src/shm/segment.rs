//! A rank's attachment to its clique's shared memory.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use rankwire_job::control::{Control, Heap, Need, Page};
use rankwire_settings::Settings;
use rankwire_sys::doorbell::Doorbell;
use rankwire_sys::memory::{Mapping, View};
use rankwire_sys::remote::{self, Identity};
use rankwire_sys::sync::{AtomicU32, AtomicU64, Ordering};
use rankwire_sys::topology::Place;
use rankwire_tuning::Tuning;

use super::extents::{Extent, Extents, RING_STAGGER, or_die};
use super::layout::Layout;
use super::lines::{LINE, Line};
use super::ring::Ring;
use crate::{LANES, Peer};

/// A rank numbers its cells in 16 bits, and a clique numbers all of them in 32.
const MOST_RANKS: usize = 65_000;

pub struct Segment {
    control_memory: Arc<Mapping>,
    /// The whole host's.
    pages: View<[Page]>,
    /// Each member's place in `pages`.
    slots: Box<[u32]>,
    heap: Heap,
    /// That of the clique's fixed part in the file.
    offset: usize,
    extents: View<[Extents]>,
    pub(super) layout: Layout,
    pub(super) me: Peer,
    pub(super) direct: bool,
    pub tuning: Arc<Tuning>,
    /// A bit for each lane that has had an endpoint.
    opened: AtomicU32,
}

fn claim(control: &Control, me: Peer) -> io::Result<()> {
    match control.pages().get(me as usize).map(Page::claim) {
        Some(true) => Ok(()),
        Some(false) => Err(io::Error::other(format!("rank {me} has joined the job already"))),
        None => Err(io::Error::other(format!("the job has no rank {me}"))),
    }
}

impl Segment {
    /// Joins a clique of all the host's ranks.
    pub fn attach(control: Control, me: Peer, settings: &Settings) -> io::Result<Arc<Segment>> {
        let cliques = vec![0; control.pages().len()];
        Segment::attach_among(control, &cliques, me, settings)
    }

    /// `cliques` names the clique of each of the host's ranks, among which ours is number `slot`. From here
    /// on, peers are numbered within the clique. It waits for no other rank: they may write to us
    /// before we are here.
    pub fn attach_among(
        control: Control,
        cliques: &[u32],
        slot: u32,
        settings: &Settings,
    ) -> io::Result<Arc<Segment>> {
        assert_eq!(cliques.len(), control.pages().len());
        if cliques.len() > MOST_RANKS {
            return Err(io::Error::other(format!("at most {MOST_RANKS} ranks can share memory")));
        }
        claim(&control, slot)?;
        let tuning = Tuning::new(control.machine(), cliques.len(), settings).map_err(io::Error::other)?;
        let (ours, mut sizes) = (cliques[slot as usize], BTreeMap::new());
        cliques.iter().for_each(|&clique| *sizes.entry(clique).or_insert(0) += 1);
        let len = |(_, &size): (&u32, &usize)| Layout::new(size, &tuning, settings).len();
        let (offset, host_len) = (sizes.range(..ours).map(len).sum::<usize>(), sizes.iter().map(len).sum());
        let slots: Box<[u32]> =
            (0..).zip(cliques).filter(|&(_, &clique)| clique == ours).map(|(slot, _)| slot).collect();
        let layout = Layout::new(slots.len(), &tuning, settings);
        let (control_memory, pages) = (control.mapping().clone(), control.pages().clone());
        let agent = control.agent();
        let (start, heap) = control.into_heap(host_len)?;
        let offset = start + offset;
        // Here it can still fail with an error.
        heap.map(offset + layout.lane(0), layout.lane_len)?;
        let segment = Segment {
            control_memory,
            pages,
            extents: heap.map(offset, layout.directory_len)?.slice(0, layout.ranks),
            heap,
            offset,
            layout,
            me: slots.partition_point(|&other| other < slot) as Peer,
            slots,
            direct: settings.shm_direct,
            tuning: Arc::new(tuning),
            opened: AtomicU32::new(0),
        };
        segment.announce(agent);
        Ok(Arc::new(segment))
    }

    fn announce(&self, agent: u32) {
        let page = self.page(self.me);
        // Oversubscribed ranks sleep all the time, and then a fence in each send is the smaller cost.
        if !self.is_oversubscribed() {
            page.doorbell.waive_fences();
        }
        if self.direct && agent != std::process::id() {
            remote::allow_readers_below(agent);
        }
        page.announce(Identity::own());
    }

    /// Lets go of the shared file. Frames that were not drained are lost, and whoever still looks sees zeroes.
    pub fn close(&self) -> io::Result<()> {
        self.heap.close()?;
        self.control_memory.close()
    }

    pub fn ranks(&self) -> usize {
        self.layout.ranks
    }

    /// Whether there are more ranks than cores to run them.
    pub fn is_oversubscribed(&self) -> bool {
        self.tuning.host.is_oversubscribed()
    }

    /// Where a member of the clique runs.
    pub fn place_of(&self, peer: Peer) -> Place {
        let made_up = self.tuning.host.made_up_place(self.slots[peer as usize] as usize);
        made_up.unwrap_or_else(|| self.page(peer).place())
    }

    #[inline]
    pub(super) fn page(&self, peer: Peer) -> &Page {
        &self.pages[self.slots[peer as usize] as usize]
    }

    pub fn own_page(&self) -> View<Page> {
        self.pages.map(|pages| &pages[self.slots[self.me as usize] as usize])
    }

    /// Returns the lane's memory. Two endpoints in one lane would both write to its cells.
    pub(super) fn claim_lane(&self, lane: usize) -> Arc<Mapping> {
        assert!(lane < LANES, "there is no lane {lane}");
        let opened = self.opened.fetch_or(1 << lane, Ordering::Relaxed);
        assert!(opened & 1 << lane == 0, "lane {lane} was opened twice");
        or_die(self.heap.map(self.offset + self.layout.lane(lane), self.layout.lane_len))
    }

    pub fn doorbell(&self, peer: Peer) -> View<Doorbell> {
        self.pages.map(|pages| &*pages[self.slots[peer as usize] as usize].doorbell)
    }

    /// The slots and the data of a receiver's ring of that number, in its extent.
    pub(super) fn ring_in(&self, extent: &Arc<Mapping>, number: usize) -> (View<Ring>, View<[Line]>) {
        let bytes = self.layout.ring_bytes;
        (extent.view(bytes + number * RING_STAGGER), extent.slice(0, bytes / LINE))
    }

    /// The place for the extent's offset, and its length.
    fn entry(&self, owner: Peer, extent: Extent) -> (&AtomicU64, usize) {
        let layout = &self.layout;
        let len = match extent {
            Extent::Blocks { .. } => layout.blocks_per_rank * layout.largest_frame,
            Extent::Ring { number, .. } => layout.ring_bytes + number * RING_STAGGER + size_of::<Ring>(),
            Extent::Node { len, .. } | Extent::Buffer { len, .. } => len,
        };
        (self.extents[owner as usize].offset_of(extent), len)
    }

    /// Makes the extent unless it exists, and maps it. Only one rank may do that for it, and tells the others by a frame.
    pub(super) fn provide(&self, owner: Peer, extent: Extent) -> io::Result<Arc<Mapping>> {
        let (entry, len) = self.entry(owner, extent);
        let need = if matches!(extent, Extent::Blocks { .. }) { Need::Vital } else { Need::Optional };
        let offset = match entry.load(Ordering::Relaxed) {
            0 => self.heap.take(len, need)?,
            offset => offset as usize,
        };
        let mapping = self.heap.map(offset, len)?;
        entry.store(offset as u64, Ordering::Relaxed);
        Ok(mapping)
    }

    /// Maps the extent if it has been provided.
    pub(super) fn find(&self, owner: Peer, extent: Extent) -> Option<io::Result<Arc<Mapping>>> {
        let (entry, len) = self.entry(owner, extent);
        let offset = Some(entry.load(Ordering::Relaxed)).filter(|&offset| offset != 0)?;
        Some(self.heap.map(offset as usize, len))
    }

    /// The same for one that a peer has told us of.
    pub(super) fn open(&self, owner: Peer, extent: Extent) -> Arc<Mapping> {
        or_die(self.find(owner, extent).expect("shared memory is corrupt"))
    }
}
