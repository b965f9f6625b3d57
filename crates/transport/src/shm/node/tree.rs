//! The tree of a set of collective flags, which follows L3 caches, NUMA nodes and sockets.
//!
//! Every post stands for an aligned block of members whose width is a power of two, and the posts of a group stand for
//! equally wide ones. Such blocks are subtrees of the order of reductions, so the tree changes no bit of a sum.

use std::ops::Range;

use rankwire_sys::topology::Place;

/// The posts that one member combines, and the post that takes the result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Group {
    pub posts: Range<usize>,
    pub parent: usize,
}

/// One member's view of the tree. The first posts are the members' own, and the last are the top.
#[derive(Clone, Debug)]
pub(super) struct Tree {
    pub members: usize,
    pub me: usize,
    /// The groups between our post and the top, from the leaves up.
    pub path: Vec<Group>,
    pub top: Range<usize>,
    /// The most groups on any member's path, and one for the top.
    pub levels: usize,
}

impl Tree {
    /// For members at those places. A group has at most `fan_in` posts, and the top at most `top`.
    pub fn new(places: &[Place], me: usize, fan_in: usize, top: usize) -> Tree {
        let (members, fan_in) = (places.len(), fan_in.next_power_of_two().max(2));
        let mut builder = Builder { places, me, fan_in, posts: members, path: Vec::new(), levels: 0 };
        let top = builder.group(0..members, top.max(1), 1);
        Tree { members, me, path: builder.path, top, levels: builder.levels }
    }
}

struct Builder<'a> {
    places: &'a [Place],
    me: usize,
    fan_in: usize,
    /// How many have been numbered.
    posts: usize,
    path: Vec<Group>,
    levels: usize,
}

impl Builder<'_> {
    /// Numbers at most `most` posts that stand for those members, after all posts below them.
    fn group(&mut self, members: Range<usize>, most: usize, level: usize) -> Range<usize> {
        let width = self.width(&self.places[members.clone()], most);
        self.levels = self.levels.max(level);
        if width == 1 {
            return members;
        }
        let blocks = members.clone().step_by(width).map(|first| first..members.end.min(first + width));
        let below = Vec::from_iter(blocks.map(|block| self.group(block, self.fan_in, level + 1)));
        let posts = self.posts..self.posts + below.len();
        self.posts = posts.end;
        if members.contains(&self.me) {
            let ours = (self.me - members.start) / width;
            self.path.push(Group { posts: below[ours].clone(), parent: posts.start + ours });
        }
        posts
    }

    /// The members for each post. The blocks lie within the smallest kind of part that leaves at most `most` of them.
    fn width(&self, places: &[Place], most: usize) -> usize {
        let parts: [fn(&Place) -> usize; 3] = [|it| it.l3, |it| it.numa_node, |it| it.socket];
        let within = |part: fn(&Place) -> usize| {
            let borders = (1..places.len()).filter(|&next| part(&places[next - 1]) != part(&places[next]));
            borders.map(|border| 1 << border.trailing_zeros()).min()
        };
        let mut parts = parts.into_iter().filter_map(within);
        let mut width = 1;
        while places.len().div_ceil(width) > most {
            width = parts.next().unwrap_or(width * self.fan_in);
        }
        width
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use rankwire_sys::topology::Machine;

    use super::*;

    /// The sizes of a member's groups from the leaves up, and of the top, with a rank on each core.
    fn shape(counts: [usize; 4], me: usize) -> Vec<usize> {
        let machine = Machine::made_up(counts);
        let places = Vec::from_iter((0..machine.cores).map(|core| Place::in_made_up(&machine, core)));
        let tree = Tree::new(&places, me, 8, 16);
        tree.path.iter().map(|group| group.posts.len()).chain([tree.top.len()]).collect()
    }

    #[test]
    fn groups_follow_the_machine() {
        assert_eq!(shape([1, 1, 2, 8], 0), [16]);
        assert_eq!(shape([1, 1, 1, 64], 0), [8, 8]);
        // By caches, by NUMA nodes and by sockets.
        assert_eq!(shape([1, 2, 4, 4], 0), [4, 8]);
        assert_eq!(shape([2, 4, 4, 4], 0), [4, 4, 8]);
        assert_eq!(shape([4, 8, 2, 4], 0), [8, 8, 4]);
        // Sockets of 48 cores hold blocks of 16, and their NUMA nodes blocks of 4.
        assert_eq!(shape([2, 4, 2, 6], 0), [2, 8, 6]);
    }

    proptest! {
        #[test]
        fn every_post_stands_for_an_aligned_block(
            runs in vec((1..20usize, 0..4usize), 1..12), fan_in in 2..9usize, top in 1..6usize,
        ) {
            let place = |l3: usize| Place { socket: l3 / 3, numa_node: l3 / 2, l3 };
            let places = Vec::from_iter(runs.iter().flat_map(|&(len, l3)| vec![place(l3); len]));
            let trees = Vec::from_iter((0..places.len()).map(|me| Tree::new(&places, me, fan_in, top)));
            let mut below = vec![Vec::new(); trees[0].top.end];
            prop_assert!(below.len() <= 2 * places.len() && trees[0].top.len() <= top);
            for tree in &trees {
                let mut post = tree.me;
                below[post].push(tree.me);
                for group in &tree.path {
                    prop_assert!(group.posts.contains(&post) && group.posts.len() <= fan_in.next_power_of_two());
                    post = group.parent;
                    below[post].push(tree.me);
                }
                prop_assert!(trees[0].top.contains(&post) && tree.path.len() < trees[0].levels);
            }
            let groups = trees.iter().flat_map(|tree| &tree.path).map(|group| group.posts.clone());
            for posts in groups.chain([trees[0].top.clone()]) {
                let (first, width) = (below[posts.start][0], below[posts.start].len().next_power_of_two());
                prop_assert!(first.is_multiple_of(width * posts.len().next_power_of_two()));
                for (start, post) in (first..).step_by(width).zip(posts) {
                    prop_assert_eq!(&below[post], &Vec::from_iter(start..places.len().min(start + width)));
                }
            }
        }
    }
}
