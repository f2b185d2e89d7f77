//! What has been written to a memtable since some sequence number.
//!
//! The nodes are linked in the order in which their keys first came, and the writer lists the
//! overwrites. Range tombstones count for neither.

use std::iter;
use std::sync::Arc;

use super::Memtable;
use super::node::Node;
use crate::base::entry::{Entry, SeqNo};
use crate::base::range::KeyRange;

/// The overwrites are copied this many at a time, so that the writer never waits long for its lock.
const COPIED_OVERWRITES: usize = 256;

impl Memtable {
    /// The entries after `seq`, in no order.
    pub fn entries_after(&self, seq: SeqNo) -> impl Iterator<Item = Entry<'_>> {
        let writes = self.writes_after(seq);
        writes.filter_map(|(seq, node)| node.visible_at(seq))
    }

    pub fn has_write_after(self: &Arc<Self>, seq: SeqNo, range: &KeyRange) -> bool {
        self.max_seq() > seq
            && self.any_suspect(seq, range, |node| {
                range.contains(node.key()) && node.newest().seq > seq
            })
    }

    /// Tries `test` on some nodes, among which are all in `range` that were written after `seq`.
    ///
    /// It goes through the keys in the range or the writes since, whichever are fewer. The range up to
    /// the head of a queue holds every item ever taken, but few writes come during one transaction.
    pub(super) fn any_suspect(
        self: &Arc<Self>,
        seq: SeqNo,
        range: &KeyRange,
        mut test: impl FnMut(Node<'_>) -> bool,
    ) -> bool {
        let mut cursors = Vec::new();
        self.cursors(range, SeqNo::MAX, |cursor| cursors.push(cursor));
        let in_range = cursors.iter().map(|cursor| cursor.len()).sum();
        let mut written = self.writes_after(seq).map(|(_, node)| node);
        if written.by_ref().take(in_range).any(&mut test) {
            return true;
        }
        let mut nodes = cursors.iter().flat_map(|cursor| cursor.nodes());
        written.next().is_some() && nodes.any(|&node| test(node))
    }

    /// The number and the node of each write after `seq`.
    fn writes_after(&self, seq: SeqNo) -> impl Iterator<Item = (SeqNo, Node<'static>)> {
        let added = Node::back_from(self.newest.get()).map(|node| (node.oldest().seq, node));
        let mut end = usize::MAX;
        let overwritten = iter::from_fn(move || {
            let all = &self.arenas.lock().overwrites;
            let earlier = all[..end.min(all.len())].iter().rev();
            let later = earlier.take(COPIED_OVERWRITES).take_while(|it| it.0 > seq);
            let copied: Vec<_> = later.copied().collect();
            end = end.min(all.len()) - copied.len();
            (!copied.is_empty()).then_some(copied)
        });
        let added = added.take_while(move |it| it.0 > seq);
        added.chain(overwritten.flatten())
    }
}
