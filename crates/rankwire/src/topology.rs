//! Grids, graphs, and the collectives among their neighbours.

use std::ops::Deref;

use rankwire_mpi::coll::{Blocks, NeighborExchange};
use rankwire_mpi::recorder::Traffic;
use rankwire_mpi::topology::{Cartesian, DistGraph, Edge, Topology, balance_dimensions};

use crate::error::{ensure, narrow};
use crate::memory::{Inbox, buffer_of, items_of};
use crate::plans::{Plan, even};
use crate::recording::{Call, bytes, call};
use crate::{Communicator, Data, Result};
use rankwire_mpi::constructors;

/// A communicator whose ranks lie on a grid, with the last axis varying fastest.
///
/// ```
/// # rankwire::launch(4, |world| {
/// let grid = world.grid(&rankwire::balanced_sizes(world.size(), 2)?, &[false, true])?;
/// let (above, below) = (grid.shifted(0, -1)?, grid.shifted(0, 1)?);
/// let mut halo = [usize::MAX];
/// grid.send_receive(&[grid.rank()], below, &mut halo, above, 0)?;
/// assert_eq!(halo, [above.unwrap_or(usize::MAX)]);
/// # Ok(()) }).unwrap();
/// ```
#[derive(Debug)]
pub struct Grid(Communicator);

/// The sizes of a grid with that many ranks and axes: as close to each other as can be, the largest first.
///
/// ```
/// assert_eq!(rankwire::balanced_sizes(12, 3)?, [3, 2, 2]);
/// # Ok::<(), rankwire::Error>(())
/// ```
pub fn balanced_sizes(ranks: usize, axes: usize) -> Result<Vec<usize>> {
    ensure!(ranks > 0, Dims, "ranks is 0, but a grid needs at least one");
    let mut sizes = vec![0; narrow::<u16, _>("axes", axes)?.into()];
    balance_dimensions(narrow("ranks", ranks)?, &mut sizes)?;
    Ok(sizes.into_iter().map(|size| size as usize).collect())
}

/// # Topologies
///
/// Ranks keep their numbers, except in a `reordered_grid`.
/// On a grid, the neighbours are the rank before and the rank after along each
/// axis in turn. One beyond the edge has a block too, which is left alone.
impl Communicator {
    /// Lays all ranks out on a grid of these sizes, whose `periodic` axes wrap around. It is collective.
    ///
    /// ```
    /// # rankwire::launch(3, |world| {
    /// let ring = world.grid(&[3], &[true])?;
    /// assert_eq!(ring.shifted(0, 1)?, Some((world.rank() + 1) % 3));
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn grid(&self, sizes: &[usize], periodic: &[bool]) -> Result<Grid> {
        self.make_grid(sizes, periodic, false)
    }

    /// Like [`grid`](Self::grid), but the ranks may get other numbers, so that more neighbours share a host.
    pub fn reordered_grid(&self, sizes: &[usize], periodic: &[bool]) -> Result<Grid> {
        self.make_grid(sizes, periodic, true)
    }

    fn make_grid(&self, sizes: &[usize], periodic: &[bool], may_reorder: bool) -> Result<Grid> {
        self.ensure_intra("grid")?;
        ensure!(
            sizes.len() == periodic.len(),
            Dims,
            "sizes has {} axes, but periodic has {}",
            sizes.len(),
            periodic.len()
        );
        let (ranks, nodes) =
            (self.size(), sizes.iter().try_fold(1usize, |nodes, &size| nodes.checked_mul(size)));
        ensure!(nodes == Some(ranks), Dims, "sizes is {sizes:?}, but the communicator has {ranks} ranks");
        let sizes: Vec<_> = sizes.iter().map(|&size| size as i32).collect();
        self.with_topology(
            call!("grid", Some(&self.core)),
            Topology::Cartesian(Cartesian::new(&sizes, periodic, ranks)?),
            may_reorder,
        )
        .map(Grid)
    }

    /// A communicator in which this rank hears from `sources` and talks to `destinations`. Both ends of an
    /// edge must name it. It is collective.
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// let (other, mut heard) = (1 - world.rank(), [0]);
    /// world.graph(&[other], &[other])?.neighbor_all_gather(&[world.rank()], &mut heard)?;
    /// assert_eq!(heard, [other]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn graph(&self, sources: &[usize], destinations: &[usize]) -> Result<Communicator> {
        self.ensure_intra("graph")?;
        let edges = |name, ranks: &[usize]| -> Result<Vec<_>> {
            ranks.iter().map(|&rank| Ok(Edge { rank: self.checked(name, rank)?, weight: 1 })).collect()
        };
        let (sources, destinations) = (edges("a source", sources)?, edges("a destination", destinations)?);
        self.with_topology(
            call!("graph", Some(&self.core)),
            Topology::DistGraph(DistGraph { sources, destinations, is_weighted: false }),
            false,
        )
    }

    fn with_topology(&self, call: Call, topology: Topology, may_reorder: bool) -> Result<Communicator> {
        self.make(call, |core| constructors::with_topology(core, core.size(), topology, may_reorder))
            .map(Communicator::of_member)
    }

    /// Sends `own` to each neighbour in a grid or graph, and receives a block of `all` from each.
    ///
    /// ```
    /// # rankwire::launch(3, |world| {
    /// let mut heard = [9; 2];
    /// world.grid(&[3], &[false])?.neighbor_all_gather(&[world.rank()], &mut heard)?;
    /// assert_eq!(heard, [[9, 1], [0, 2], [1, 9]][world.rank()]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn neighbor_all_gather<T: Data>(&self, own: &[T], all: &mut [T]) -> Result {
        let mut call = call!("neighbor_all_gather", Some(&self.core));
        let (neighbors, inbox) = (self.core.neighbors()?, Inbox::new(all));
        self.plan_and_run(|| {
            let receive = even("all", inbox.items(), neighbors.sources.len(), own.len())?;
            Ok(Plan::new(NeighborExchange { neighbors, send: Blocks::Same(buffer_of(own)), receive }, inbox))
        })?;
        call.note(|call| call.moved(Traffic::Collective, bytes(own)));
        Ok(())
    }

    /// Sends each neighbour in a grid or graph its block of `data`, and receives a block of `buffer` from each.
    ///
    /// ```
    /// # rankwire::launch(3, |world| {
    /// let mut heard = [' '; 2];
    /// world.grid(&[3], &[true])?.neighbor_all_to_all(&['<', '>'], &mut heard)?;
    /// assert_eq!(heard, ['>', '<']);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn neighbor_all_to_all<T: Data>(&self, data: &[T], buffer: &mut [T]) -> Result {
        let mut call = call!("neighbor_all_to_all", Some(&self.core));
        let (neighbors, inbox) = (self.core.neighbors()?, Inbox::new(buffer));
        let (sources, destinations) = (neighbors.sources.len(), neighbors.destinations.len());
        self.plan_and_run(|| {
            let send = even("data", items_of(data), destinations, data.len() / destinations.max(1))?;
            let receive = even("buffer", inbox.items(), sources, inbox.count() / sources.max(1))?;
            Ok(Plan::new(NeighborExchange { neighbors, send, receive }, inbox))
        })?;
        call.note(|call| call.moved(Traffic::Collective, bytes(data) / destinations.max(1) as u64));
        Ok(())
    }
}

impl Grid {
    fn layout(&self) -> &Cartesian {
        self.core.cartesian().expect("a grid is made with a Cartesian topology")
    }

    fn ensure_all_axes(&self, name: &str, len: usize) -> Result {
        let axes = self.layout().dimensions.len();
        ensure!(len == axes, Dims, "{name} has {len} entries, but the grid has {axes} axes");
        Ok(())
    }

    /// The number of ranks along each axis.
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// assert_eq!(world.grid(&[1, 2], &[false; 2])?.sizes(), [1, 2]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn sizes(&self) -> Vec<usize> {
        self.layout().dimensions.iter().map(|dimension| dimension.size).collect()
    }

    /// Whether each axis wraps around.
    pub fn periodic(&self) -> Vec<bool> {
        self.layout().dimensions.iter().map(|dimension| dimension.is_periodic).collect()
    }

    /// Where a rank lies.
    ///
    /// ```
    /// # rankwire::launch(4, |world| {
    /// assert_eq!(world.grid(&[2, 2], &[false; 2])?.coordinates(2)?, [1, 0]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn coordinates(&self, rank: usize) -> Result<Vec<usize>> {
        Ok(self.layout().coordinates(self.checked("rank", rank)?))
    }

    /// The rank that lies there, or `None` beyond the edge of an axis that does not wrap.
    ///
    /// ```
    /// # rankwire::launch(4, |world| {
    /// let grid = world.grid(&[2, 2], &[false, true])?;
    /// assert_eq!((grid.rank_at(&[1, 2])?, grid.rank_at(&[2, 1])?), (Some(2), None));
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn rank_at(&self, coordinates: &[usize]) -> Result<Option<usize>> {
        self.ensure_all_axes("coordinates", coordinates.len())?;
        let coordinates = coordinates.iter().map(|&at| narrow("a coordinate", at));
        Ok(self.layout().rank(&coordinates.collect::<Result<Vec<_>>>()?))
    }

    /// The rank that many steps from this one along an axis, or `None` beyond the edge.
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// assert_eq!(world.grid(&[2], &[false])?.shifted(0, -1)?, [None, Some(0)][world.rank()]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn shifted(&self, axis: usize, steps: isize) -> Result<Option<usize>> {
        let axes = self.layout().dimensions.len();
        ensure!(axis < axes, Dims, "axis is {axis}, but the grid has {axes} axes");
        Ok(self.layout().shifted(self.rank(), axis, narrow::<i32, _>("steps", steps)?.into()))
    }

    /// The part of the grid that goes through this rank along the axes to `keep`. It is collective.
    ///
    /// ```
    /// # rankwire::launch(4, |world| {
    /// let row = world.grid(&[2, 2], &[false; 2])?.subgrid(&[false, true])?;
    /// assert_eq!((row.size(), row.rank()), (2, world.rank() % 2));
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn subgrid(&self, keep: &[bool]) -> Result<Grid> {
        self.ensure_all_axes("keep", keep.len())?;
        self.make(call!("subgrid", Some(&self.core)), |core| constructors::subgrid(core, keep))
            .map(Communicator::of_member)
            .map(Grid)
    }
}

/// For the duplicate of a grid, or one that C has made. Any other communicator is given back.
impl TryFrom<Communicator> for Grid {
    type Error = Communicator;

    fn try_from(communicator: Communicator) -> Result<Grid, Communicator> {
        if communicator.core.cartesian().is_ok() { Ok(Grid(communicator)) } else { Err(communicator) }
    }
}

impl Deref for Grid {
    type Target = Communicator;

    fn deref(&self) -> &Communicator {
        &self.0
    }
}
