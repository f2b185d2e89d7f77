//! `src/sync.rs`, made of `loom`'s parts. All of `loom`'s threads run on one real thread.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::any::{Any, type_name};
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::{self, AcqRel, Acquire, Release};
use std::{mem, ptr};

pub use foldhash::quality::FixedState as RandomState;
use loom::cell::UnsafeCell;
use loom::sync::MutexGuard;
pub use loom::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use loom::thread::{self, JoinHandle, ThreadId};

use crate::structures::slots::{self, LEASED_SLOTS};

/// How many threads of a check may have a slot.
pub const THREADS: usize = 3;

/// What the real code keeps in statics, made afresh for each execution and before its threads.
struct Globals {
    hazards: [loom::sync::atomic::AtomicPtr<()>; LEASED_SLOTS],
    /// The addresses of the statics that `hazards` stand for.
    hazard_owners: RefCell<Vec<usize>>,
    free_slots: AtomicU64,
    /// Where each thread's compiler fences meet the barriers.
    fences: [AtomicUsize; THREADS],
    is_barrier_denied: Cell<bool>,
    has_barrier_failed: Cell<bool>,
    /// Stands for the count of every `Arc` that a [`Guard`] has held.
    references: AtomicUsize,
    /// A cell for the plain bytes at each address that a memtable has published.
    pointees: RefCell<HashMap<usize, UnsafeCell<()>>>,
    locals: RefCell<Vec<LocalValue>>,
}

std::thread_local! {
    static GLOBALS: RefCell<Option<Rc<Globals>>> = const { RefCell::new(None) };
}

fn globals() -> Rc<Globals> {
    GLOBALS.with_borrow(|globals| globals.clone().unwrap())
}

/// Runs one execution of a check.
pub fn execute(check: fn()) {
    GLOBALS.set(Some(Rc::new(Globals {
        hazards: std::array::from_fn(|_| Default::default()),
        hazard_owners: RefCell::default(),
        free_slots: AtomicU64::new(u64::MAX),
        fences: Default::default(),
        is_barrier_denied: Cell::new(false),
        has_barrier_failed: Cell::new(false),
        references: AtomicUsize::new(0),
        pointees: RefCell::default(),
        locals: RefCell::default(),
    })));
    check();
    drop_locals();
    GLOBALS.set(None);
}

pub fn spawn(work: impl FnOnce() + 'static) -> JoinHandle<()> {
    thread::spawn(|| {
        work();
        drop_locals();
    })
}

/// Orders nothing, except against a [`barrier`]: of the two, one happens before the other.
pub fn compiler_fence(_: Ordering) {
    globals().fences[slots::current()].fetch_add(1, AcqRel);
}

/// Makes every later [`barrier`] fail, as a sandbox would.
pub fn deny_barrier() {
    globals().is_barrier_denied.set(true);
}

pub fn has_barrier() -> bool {
    !globals().has_barrier_failed.get()
}

pub fn barrier() -> bool {
    let globals = globals();
    if globals.is_barrier_denied.get() {
        globals.has_barrier_failed.set(true);
        return false;
    }
    for fence in &globals.fences {
        fence.fetch_add(1, AcqRel);
    }
    true
}

/// `loom` cannot see a memtable's arena. So the first store of a pointer into one counts as a write
/// of what it points to, and each load of it as a read.
#[repr(transparent)]
pub struct AtomicPtr<T>(loom::sync::atomic::AtomicPtr<T>);

impl<T> AtomicPtr<T> {
    pub fn new(pointer: *mut T) -> Self {
        Self(loom::sync::atomic::AtomicPtr::new(pointer))
    }

    pub fn load(&self, order: Ordering) -> *mut T {
        let pointer = self.0.load(order);
        if let Some(pointee) = globals().pointees.borrow().get(&pointer.addr()) {
            pointee.with(|_| ());
        }
        pointer
    }

    pub fn store(&self, pointer: *mut T, order: Ordering) {
        if type_name::<T>().contains("::memtable::") && !pointer.is_null() {
            let globals = globals();
            let mut pointees = globals.pointees.borrow_mut();
            pointees.entry(pointer.addr()).or_insert_with(|| {
                let pointee = UnsafeCell::new(());
                pointee.with_mut(|_| ());
                pointee
            });
        }
        self.0.store(pointer, order);
    }
}

impl<T> Default for AtomicPtr<T> {
    fn default() -> Self {
        Self::new(ptr::null_mut())
    }
}

/// # Safety
/// `layout` is that of one or more [`AtomicPtr`]s.
pub unsafe fn alloc_null_pointers(layout: Layout) -> *mut u8 {
    // SAFETY: the layout is not empty, and has room for each of these writes.
    unsafe {
        let start = alloc::alloc(layout).cast::<AtomicPtr<()>>();
        assert!(!start.is_null());
        for index in 0..layout.size() / size_of::<AtomicPtr<()>>() {
            start.add(index).write(AtomicPtr::default());
        }
        start.cast()
    }
}

/// It has a size, so that each has an address of its own.
pub struct StaticPtr {
    _place: u8,
}

impl StaticPtr {
    pub const fn new(first: *mut ()) -> Self {
        assert!(first.is_null());
        Self { _place: 0 }
    }

    fn index(&self) -> usize {
        let (globals, address) = (globals(), ptr::from_ref(self).addr());
        let mut owners = globals.hazard_owners.borrow_mut();
        if !owners.contains(&address) {
            owners.push(address);
        }
        owners.iter().position(|&it| it == address).unwrap()
    }

    pub fn load(&self, order: Ordering) -> *mut () {
        globals().hazards[self.index()].load(order)
    }

    /// Without the barrier, two threads write each hazard. `loom` does not order a plain store
    /// against another thread's write, and can then load a value that was overwritten for good. A
    /// swap gives the writes the single order that the memory model gives them.
    pub fn store(&self, pointer: *mut (), order: Ordering) {
        let globals = globals();
        let hazard = &globals.hazards[self.index()];
        if globals.is_barrier_denied.get() {
            hazard.swap(pointer, order);
        } else {
            hazard.store(pointer, order);
        }
    }

    pub fn compare_exchange(
        &self,
        old: *mut (),
        new: *mut (),
        success: Ordering,
        failure: Ordering,
    ) -> Result<*mut (), *mut ()> {
        globals().hazards[self.index()].compare_exchange(old, new, success, failure)
    }
}

/// There is only one: the free slots.
pub struct StaticU64;

impl StaticU64 {
    pub const fn new(first: u64) -> Self {
        assert!(first == u64::MAX);
        Self
    }

    pub fn fetch_or(&self, bits: u64, order: Ordering) -> u64 {
        globals().free_slots.fetch_or(bits, order)
    }

    pub fn fetch_update(
        &self,
        set: Ordering,
        fetch: Ordering,
        change: impl FnMut(u64) -> Option<u64>,
    ) -> Result<u64, u64> {
        globals().free_slots.fetch_update(set, fetch, change)
    }
}

/// Unlike `loom`'s, a value with no destructor can still be used while its thread exits.
macro_rules! locals {
    ($($(#[$doc:meta])* static $name:ident: $type:ty = const $first:block;)*) => {$(
        static $name: crate::sync::Local<$type> = crate::sync::Local(|| $first);
    )*};
}
pub(crate) use locals as thread_local;

pub struct Local<T>(pub fn() -> T);

struct LocalValue {
    thread_and_static: (ThreadId, usize),
    has_destructor: bool,
    value: Rc<dyn Any>,
}

impl<T: 'static> Local<T> {
    fn value(&self) -> Rc<T> {
        let key = (thread::current().id(), ptr::from_ref(self).addr());
        let globals = globals();
        let mut locals = globals.locals.borrow_mut();
        if let Some(local) = locals.iter().find(|it| it.thread_and_static == key) {
            return local.value.clone().downcast().unwrap();
        }
        let value = Rc::new(self.0());
        locals.push(LocalValue {
            thread_and_static: key,
            has_destructor: mem::needs_drop::<T>(),
            value: value.clone(),
        });
        value
    }

    pub fn try_with<R>(&self, call: impl FnOnce(&T) -> R) -> Result<R, ()> {
        Ok(call(&self.value()))
    }
}

impl<T: Copy + 'static> Local<Cell<T>> {
    pub fn get(&self) -> T {
        self.value().get()
    }

    pub fn set(&self, value: T) {
        self.value().set(value);
    }

    pub fn replace(&self, value: T) -> T {
        self.value().replace(value)
    }
}

fn drop_locals() {
    let (globals, id) = (globals(), thread::current().id());
    let ends = |it: &mut LocalValue| it.thread_and_static.0 == id && it.has_destructor;
    let ended: Vec<_> = globals.locals.borrow_mut().extract_if(.., ends).collect();
    drop(ended);
}

#[derive(Default)]
pub struct Mutex<T>(loom::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap()
    }

    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        self.0.try_lock().ok()
    }

    pub fn get_mut(&mut self) -> &mut T {
        self.0.get_mut().unwrap()
    }
}

/// `arc-swap` is trusted to be as good as a lock.
pub struct ArcSwap<T>(Mutex<Arc<T>>);

impl<T> ArcSwap<T> {
    pub fn new(value: Arc<T>) -> Self {
        Self(Mutex(loom::sync::Mutex::new(value)))
    }

    pub fn load_full(&self) -> Arc<T> {
        self.0.lock().clone()
    }

    pub fn load(&self) -> Guard<Arc<T>> {
        Guard(self.load_full())
    }

    pub fn swap(&self, value: Arc<T>) -> Arc<T> {
        mem::replace(&mut self.0.lock(), value)
    }
}

pub struct Guard<T>(T);

impl<T> Guard<T> {
    pub fn from_inner(value: T) -> Self {
        Self(value)
    }
}

impl<T> Deref for Guard<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> Drop for Guard<T> {
    fn drop(&mut self) {
        globals().references.fetch_add(1, Release);
    }
}

/// What an `Arc` does before it drops its value, which `loom` cannot see.
pub fn acquire_dropped_guards() {
    globals().references.fetch_add(1, Acquire);
}
