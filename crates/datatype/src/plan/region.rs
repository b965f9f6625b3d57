//! A plan in the form that a GPU follows.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex, Weak};

use rankwire_gpu::{Device, Region, Table};
use rankwire_sys::mutex::lock;

use super::{Node, Plan, walk};

/// The irregular items that were used last, the latest at the end.
static TABLES: Mutex<VecDeque<(Weak<Node>, Arc<Table>)>> = Mutex::new(VecDeque::new());

impl Plan {
    /// The first `len` bytes of an array of it.
    pub fn region(&self, device: Device, (mut base, mut stride): (usize, isize), len: usize) -> Region {
        let (mut plan, mut inner) = (self, Vec::new());
        // If there is only one item, the stride between items is free for its outermost array.
        let mut is_single = len <= self.size;
        base = base.wrapping_add_signed(self.offset);
        while let Some(Node::Strided { item, count, stride: within }) = plan.node.as_deref()
            && inner.len() < Region::INNER_DIMENSIONS
        {
            if std::mem::take(&mut is_single) {
                stride = *within;
            } else {
                inner.push((*count, *within));
            }
            plan = item;
        }
        let item =
            plan.node.as_ref().map_or(Ok(plan.size), |node| Err(plan.table(node, device.tuning().tables)));
        Region::array(device, (base, stride), &inner, item)
    }

    fn table(&self, node: &Arc<Node>, most_kept: usize) -> Arc<Table> {
        let mut kept = lock(&TABLES);
        let known = kept
            .iter()
            .rposition(|(it, _)| it.as_ptr() == Arc::as_ptr(node))
            .and_then(|place| kept.remove(place));
        let table = known.map(|(_, table)| table).unwrap_or_else(|| {
            kept.retain(|(node, _)| node.strong_count() > 0);
            let mut table = Table::default();
            walk(&Plan { offset: 0, ..self.clone() }, 0, 0..self.size, |strip| {
                (0..strip.count).for_each(|run| table.push(strip.offset_of(run), strip.len));
                ControlFlow::Continue(())
            });
            Arc::new(table)
        });
        kept.push_back((Arc::downgrade(node), table.clone()));
        if kept.len() > most_kept {
            kept.pop_front();
        }
        table
    }
}
