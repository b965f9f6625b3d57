//! Cartesian topologies.

use rankwire_mpi::topology::{Cartesian, Topology, balance_dimensions};
use rankwire_mpi::{Result, constructors, ensure, error};

use crate::abi;
use crate::roles::*;

pub fn MPI_Topo_test(comm: Comm, status: Out<Int>) -> Result {
    status.set_or_undefined(comm.topology.as_deref().map(|topology| match topology {
        Topology::Cartesian(_) => abi::MPI_CART,
        Topology::Graph(_) => abi::MPI_GRAPH,
        Topology::DistGraph(_) => abi::MPI_DIST_GRAPH,
    }))
}

fn dimensions(ndims: Int) -> Result<usize> {
    usize::try_from(ndims).map_err(|_| error!(Dims, "ndims is {ndims}, but must not be negative"))
}

pub fn MPI_Dims_create(nnodes: Int, ndims: Int, dims: OutArray<Int>) -> Result {
    let mut sizes = dims.read(dimensions(ndims)?)?;
    balance_dimensions(nnodes, &mut sizes)?;
    dims.write(sizes.len(), sizes)
}

fn grid(comm: &Comm, ndims: Int, dims: Array<Int>, periods: Array<Flag>) -> Result<Cartesian> {
    let len = dimensions(ndims)?;
    Cartesian::new(&dims.read(len)?, &periods.read(len)?, comm.size())
}

pub fn MPI_Cart_create(
    comm_old: IntraComm,
    ndims: Int,
    dims: Array<Int>,
    periods: Array<Flag>,
    reorder: Flag,
    comm_cart: Out<Comm>,
) -> Result {
    let grid = grid(&comm_old, ndims, dims, periods)?;
    comm_cart.derive(
        constructors::with_topology(&comm_old, grid.size(), Topology::Cartesian(grid), reorder)?,
        &comm_old,
        &Hints::default(),
    )
}

pub fn MPI_Cart_map(
    comm: IntraComm,
    ndims: Int,
    dims: Array<Int>,
    periods: Array<Flag>,
    newrank: Out<Size>,
) -> Result {
    let grid = grid(&comm, ndims, dims, periods)?;
    newrank.set_or_undefined(constructors::rank_in_topology(&comm, grid.size(), &Topology::Cartesian(grid)))
}

pub fn MPI_Cart_sub(comm: Comm, remain_dims: Array<Flag>, newcomm: Out<Comm>) -> Result {
    let keep = remain_dims.read(comm.cartesian()?.dimensions.len())?;
    newcomm.derive(constructors::subgrid(&comm, &keep)?, &comm, &Hints::default())
}

pub fn MPI_Cartdim_get(comm: Comm, ndims: Out<Size>) -> Result {
    ndims.set(comm.cartesian()?.dimensions.len())
}

pub fn MPI_Cart_get(
    comm: Comm,
    maxdims: Size,
    dims: OutArray<Size>,
    periods: OutArray<Flag>,
    coords: OutArray<Size>,
) -> Result {
    MPI_Cart_coords(comm.clone(), comm.rank(), maxdims, coords)?;
    let dimensions = &comm.cartesian()?.dimensions;
    dims.write(maxdims, dimensions.iter().map(|dimension| dimension.size))?;
    periods.write(maxdims, dimensions.iter().map(|dimension| dimension.is_periodic))
}

pub fn MPI_Cart_coords(comm: Comm, rank: Rank, maxdims: Size, coords: OutArray<Size>) -> Result {
    let coordinates = comm.cartesian()?.coordinates(rank);
    ensure!(
        coordinates.len() <= maxdims,
        Arg,
        "maxdims is {maxdims}, but the grid has {}",
        coordinates.len()
    );
    coords.write(maxdims, coordinates)
}

pub fn MPI_Cart_rank(comm: Comm, coords: Array<Int>, rank: Out<Size>) -> Result {
    let grid = comm.cartesian()?;
    let coordinates = coords.read(grid.dimensions.len())?;
    rank.set(
        grid.rank(&coordinates)
            .ok_or_else(|| error!(Arg, "coords is {coordinates:?}, which is off the grid"))?,
    )
}

pub fn MPI_Cart_shift(
    comm: Comm,
    direction: Size,
    disp: Int,
    rank_source: Out<Int>,
    rank_dest: Out<Int>,
) -> Result {
    let grid = comm.cartesian()?;
    let axes = grid.dimensions.len();
    ensure!(direction < axes, Arg, "direction is {direction}, but the grid has {axes} dimensions");
    let shifted =
        |steps| grid.shifted(comm.rank(), direction, steps).map_or(abi::MPI_PROC_NULL, |rank| rank as i32);
    rank_source.set(shifted(-i64::from(disp)))?;
    rank_dest.set(shifted(disp.into()))
}
