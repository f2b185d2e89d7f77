//! Keeps a memtable's nodes in key order. It only grows, and readers need no lock.

use parking_lot::Mutex;

use super::node::{Link, Node};
use super::sort;

/// A node reaches each further level with a chance of one in four, so this serves 16 million.
const MAX_HEIGHT: usize = 12;

/// Two neighbours on one level; `None` is the head, or the end.
type Gap<'a> = (Option<Node<'a>>, Option<Node<'a>>);

#[derive(Default)]
pub(super) struct SkipList<'a> {
    head: [Link<'a>; MAX_HEIGHT],
    /// This node and all that were added before it are in the list.
    linked: Link<'a>,
    linking: Mutex<()>,
}

impl<'a> SkipList<'a> {
    pub fn random_height() -> u32 {
        (fastrand::u32(..).trailing_zeros() / 2 + 1).min(MAX_HEIGHT as u32)
    }

    /// Links in the `newest` node and all before it.
    pub fn catch_up(&self, newest: &Link<'a>) {
        if newest.get() == self.linked.get() {
            return;
        }
        let _linking = self.linking.lock();
        let (newest, linked) = (newest.get(), self.linked.get());
        let missing = Node::back_from(newest).take_while(|&node| Some(node) != linked);
        // In key order, each search finds in the cache the path that the last one took.
        sort::by_key(missing)
            .into_iter()
            .for_each(|node| self.insert(node));
        self.linked.set(newest);
    }

    /// A node goes in from the bottom up, so a reader that meets it on one level finds it on all
    /// below.
    fn insert(&self, node: Node<'a>) {
        let gaps = self.gaps_before(Some(node.key()));
        for (level, (link, (before, after))) in node.links().iter().zip(gaps).enumerate() {
            link.set(after);
            self.links_of(before)[level].set(Some(node));
        }
    }

    /// The first node at or after `key`.
    pub fn first_from(&self, key: &[u8]) -> Option<Node<'a>> {
        self.gaps_before(Some(key))[0].1
    }

    /// The last node before `key`, or the last of all.
    pub fn last_before(&self, key: Option<&[u8]>) -> Option<Node<'a>> {
        self.gaps_before(key)[0].0
    }

    /// On each level, the last node before `key` and the one after it.
    #[inline]
    fn gaps_before(&self, key: Option<&[u8]>) -> [Gap<'a>; MAX_HEIGHT] {
        let mut gaps = [(None, None); MAX_HEIGHT];
        let mut before = None;
        for level in (0..MAX_HEIGHT).rev() {
            let after = loop {
                let links = self.links_of(before);
                // If the comparison sends us down, that node is already on its way.
                if let Some(below) = links[level.saturating_sub(1)].get() {
                    below.prefetch();
                }
                match links[level].get() {
                    Some(next) if key.is_none_or(|key| next.key() < key) => before = Some(next),
                    after => break after,
                }
            };
            gaps[level] = (before, after);
        }
        gaps
    }

    #[inline]
    fn links_of(&self, node: Option<Node<'a>>) -> &[Link<'a>] {
        node.map_or(&self.head, |node| node.links())
    }
}
