//! What a chain is built on, made of `loom`'s atomics and small enough to explore.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use loom::sync::atomic::AtomicBool;
pub use loom::sync::atomic::{AtomicU64, AtomicUsize};
pub use loom::sync::{Mutex, MutexGuard};

pub type Error = std::convert::Infallible;
pub type Block = u64;

#[derive(Clone, Copy)]
pub struct ScalableOptions {
    pub capacity: u64,
}

impl ScalableOptions {
    pub fn check(&self) -> Result<(), Error> {
        Ok(())
    }

    pub fn capacity(&self, _layer: usize) -> u64 {
        self.capacity
    }

    pub fn reachable_layers(&self) -> usize {
        3
    }

    pub fn forget_later_layers(&mut self) {}

    pub fn allocate(&self, _layer: usize) -> Result<AtomicU64, Error> {
        Ok(AtomicU64::new(0))
    }
}

/// One block, with a bit of its own for each key. Like the real one, it is wholly relaxed.
pub struct AtomicFilter(AtomicU64);

impl From<AtomicU64> for AtomicFilter {
    fn from(block: AtomicU64) -> Self {
        Self(block)
    }
}

impl AtomicFilter {
    pub fn contains_hash(&self, key: u64) -> bool {
        self.block(0) >> key & 1 == 1
    }

    pub fn insert_hash(&self, key: u64) {
        self.0.fetch_or(1 << key, Relaxed);
    }

    pub fn insert_hash_mut(&mut self, key: u64) {
        self.insert_hash(key);
    }

    pub fn clear(&self) {
        self.0.store(0, Relaxed);
    }

    pub fn keys(&self) -> u64 {
        self.block(0).count_ones().into()
    }

    pub fn block_indexes(&self, _key: u64) -> [usize; 1] {
        [0]
    }

    pub fn block(&self, _index: usize) -> Block {
        self.0.load(Relaxed)
    }

    pub fn read(&self, first: usize, blocks: &mut [Block]) {
        blocks[0] = self.block(first);
    }

    pub fn same_shape_with(&self, read: impl Fn(usize, &mut [Block])) -> Self {
        let mut blocks = [0];
        read(0, &mut blocks);
        Self(AtomicU64::new(blocks[0]))
    }
}

/// `loom` has none. As with the standard one, a `get` that nothing orders after the value was set
/// may find it empty.
pub struct OnceLock<T> {
    is_set: AtomicBool,
    setting: Mutex<()>,
    value: std::sync::OnceLock<T>,
}

impl<T> OnceLock<T> {
    pub fn new() -> Self {
        Self {
            is_set: AtomicBool::new(false),
            setting: Mutex::new(()),
            value: std::sync::OnceLock::new(),
        }
    }

    pub fn get(&self) -> Option<&T> {
        self.is_set.load(Acquire).then(|| self.value.get().unwrap())
    }

    pub fn get_mut(&mut self) -> Option<&mut T> {
        self.value.get_mut()
    }

    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        let _setting = self.setting.lock().unwrap();
        if self.value.get().is_none() {
            assert!(self.value.set(make()).is_ok());
            self.is_set.store(true, Release);
        }
        self.value.get().unwrap()
    }
}
