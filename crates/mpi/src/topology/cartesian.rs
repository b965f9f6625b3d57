//! Cartesian grids, in row-major order.

use crate::{Result, ensure};

#[derive(Clone, Copy)]
pub struct Dimension {
    pub size: usize,
    pub is_periodic: bool,
}

impl Dimension {
    /// Where a coordinate lies once it has wrapped around, if it is on the grid.
    fn wrap(self, coordinate: i64) -> Option<usize> {
        let size = self.size as i64;
        (self.is_periodic || (0..size).contains(&coordinate)).then(|| coordinate.rem_euclid(size) as usize)
    }
}

pub struct Cartesian {
    pub dimensions: Vec<Dimension>,
}

impl Cartesian {
    /// A grid that fits in that many ranks.
    pub fn new(sizes: &[i32], periods: &[bool], ranks: usize) -> Result<Cartesian> {
        ensure!(sizes.iter().all(|&size| size > 0), Dims, "dims is {sizes:?}, but each must be positive");
        let nodes = sizes.iter().fold(1usize, |nodes, &size| nodes.saturating_mul(size as usize));
        ensure!(nodes <= ranks, Arg, "dims is {sizes:?}, but the communicator has only {ranks} ranks");
        let dimension = |(&size, &is_periodic)| Dimension { size: size as usize, is_periodic };
        Ok(Cartesian { dimensions: sizes.iter().zip(periods).map(dimension).collect() })
    }

    pub fn size(&self) -> usize {
        self.stride(0)
    }

    /// The number of nodes in the dimensions from `first` on.
    fn stride(&self, first: usize) -> usize {
        self.dimensions[first..].iter().map(|dimension| dimension.size).product()
    }

    pub(crate) fn coordinate(&self, rank: usize, axis: usize) -> usize {
        rank / self.stride(axis + 1) % self.dimensions[axis].size
    }

    pub fn coordinates(&self, rank: usize) -> Vec<usize> {
        (0..self.dimensions.len()).map(|axis| self.coordinate(rank, axis)).collect()
    }

    pub fn rank(&self, coordinates: &[i32]) -> Option<usize> {
        let step = |rank, (dimension, &at): (&Dimension, &i32)| {
            Some(rank * dimension.size + dimension.wrap(at.into())?)
        };
        self.dimensions.iter().zip(coordinates).try_fold(0, step)
    }

    pub fn shifted(&self, rank: usize, axis: usize, steps: i64) -> Option<usize> {
        let (from, stride) = (self.coordinate(rank, axis), self.stride(axis + 1));
        Some(rank - from * stride + self.dimensions[axis].wrap(from as i64 + steps)? * stride)
    }
}
