//! Type maps as the standard writes them: a list with an entry for every element.

use rankwire_datatype::Named;

#[derive(Clone, Debug, Default)]
pub struct Model(pub Vec<(Named, isize)>);

impl Model {
    pub fn named(named: Named) -> Model {
        Model(match named.pair() {
            Some((value, index)) => vec![(value, 0), (index, value.size().max(index.size()) as isize)],
            None => vec![(named, 0)],
        })
    }

    /// Appends `length` items of `old` at `displacement`.
    pub fn with_block(mut self, length: i64, displacement: isize, old: &Model) -> Model {
        let extent = old.extent();
        for i in 0..length as isize {
            self.0.extend(old.0.iter().map(|&(named, at)| (named, at + displacement + i * extent)));
        }
        self
    }

    pub fn resized(&self, lb: isize, extent: isize) -> Model {
        Model(self.data().chain([(Named::Lb, lb), (Named::Ub, lb + extent)]).collect())
    }

    /// The items of an array for which `chosen(dimension, index)` holds in every dimension.
    /// `dimensions` are numbers and sizes, the fastest first.
    pub fn selection(&self, dimensions: &[(usize, i64)], chosen: impl Fn(usize, i64) -> bool) -> Model {
        let (total, extent) = (dimensions.iter().map(|d| d.1).product::<i64>(), self.extent());
        let is_chosen = |&flat: &i64| {
            let mut rest = flat;
            dimensions.iter().all(|&(dimension, size)| {
                let index = rest % size;
                rest /= size;
                chosen(dimension, index)
            })
        };
        let items = (0..total).filter(is_chosen);
        let all = items.fold(Model::default(), |all, flat| all.with_block(1, flat as isize * extent, self));
        all.resized(0, total as isize * extent)
    }

    pub fn data(&self) -> impl Iterator<Item = (Named, isize)> {
        self.0.iter().copied().filter(|(named, _)| named.size() > 0)
    }

    /// The offset in memory of each packed byte.
    pub fn bytes(&self) -> Vec<isize> {
        self.data().flat_map(|(named, at)| at..at + named.size() as isize).collect()
    }

    fn markers(&self, marker: Named) -> impl Iterator<Item = isize> {
        self.0.iter().filter(move |entry| entry.0 == marker).map(|entry| entry.1)
    }

    pub fn true_lb(&self) -> isize {
        self.data().map(|(_, at)| at).min().unwrap_or(0)
    }

    pub fn true_ub(&self) -> isize {
        self.data().map(|(named, at)| at + named.size() as isize).max().unwrap_or(0)
    }

    pub fn lb(&self) -> isize {
        self.markers(Named::Lb).min().unwrap_or(self.true_lb())
    }

    pub fn ub(&self) -> isize {
        let alignment = self.data().map(|(named, _)| named.alignment()).max().unwrap_or(1) as isize;
        let lb = self.lb();
        self.markers(Named::Ub).max().or((self.true_ub()..).find(|ub| (ub - lb) % alignment == 0)).unwrap()
    }

    pub fn extent(&self) -> isize {
        self.ub() - self.lb()
    }
}
