//! Publishing a value, and the slots that hold its readers' hazard pointers.

use std::cell::RefCell;
use std::ptr;
use std::rc::Rc;
use std::sync::{Arc, Weak};

use loom::cell::UnsafeCell;

use crate::structures::published::{Published, Retired};
use crate::structures::slots;
use crate::sync::{self, THREADS, spawn};

/// Making it and freeing it are writes, so `loom` reports a read that races with either.
struct Value(UnsafeCell<()>);

impl Drop for Value {
    fn drop(&mut self) {
        sync::acquire_dropped_guards();
        self.0.with_mut(|_| ());
    }
}

pub fn a_value_is_whole_when_read_and_outlives_its_reader() {
    let made = Rc::new(RefCell::new(Vec::new()));
    let make = || {
        #[expect(clippy::arc_with_non_send_sync, reason = "there is one real thread")]
        let value = Arc::new(Value(UnsafeCell::new(())));
        made.borrow_mut().push(Arc::downgrade(&value));
        value
    };
    let (published, retired) = (Rc::new(Published::new(make())), Retired::default());
    let reader = spawn({
        let (published, made) = (published.clone(), made.clone());
        move || {
            slots::take();
            let held = published.read();
            // The writer may run here, while the value is held.
            loom::thread::yield_now();
            let is_live = |it: &Weak<Value>| ptr::eq(it.as_ptr(), &*held) && it.strong_count() > 0;
            assert!(made.borrow().iter().any(is_live), "freed under its reader");
            held.0.with(|_| ());
        }
    });
    for _ in 0..2 {
        published.replace(make(), &retired);
        retired.free_unused();
    }
    reader.join().unwrap();
    retired.free_unused();
    assert!(made.borrow().iter().map(Weak::strong_count).eq([0, 0, 1]));
}

/// Whoever frees the first value may see only what the second read did to the hazard.
pub fn a_read_has_ended_once_its_threads_next_read_shows() {
    #[expect(clippy::arc_with_non_send_sync, reason = "there is one real thread")]
    let make = || Arc::new(Value(UnsafeCell::new(())));
    let (published, retired) = (Rc::new(Published::new(make())), Retired::default());
    let reader = spawn({
        let published = published.clone();
        move || {
            slots::take();
            for _ in 0..2 {
                let held = published.read();
                loom::thread::yield_now();
                held.0.with(|_| ());
            }
        }
    });
    for _ in 0..2 {
        published.replace(make(), &retired);
        retired.free_unused();
    }
    reader.join().unwrap();
}

pub fn a_value_outlives_its_reader_and_is_freed_when_the_barrier_is_denied() {
    sync::deny_barrier();
    a_value_is_whole_when_read_and_outlives_its_reader();
}

pub fn a_read_has_ended_once_its_thread_closes_its_hazard() {
    sync::deny_barrier();
    a_read_has_ended_once_its_threads_next_read_shows();
}

/// The reader's thread lives on, so only its closed hazard can show that it has no old value.
pub fn without_the_barrier_an_idle_thread_keeps_only_earlier_values_until_it_reads() {
    let values = [0, 1, 2, 3].map(Arc::new);
    let first = Published::new(values[0].clone());
    let (first, other) = (Rc::new(first), Published::new(Arc::new(0)));
    let retired = Rc::new(Retired::default());
    let is_kept = || values.each_ref().map(|it| Arc::strong_count(it) > 1);
    let publish = |value: &Arc<i32>| {
        let (first, retired, value) = (first.clone(), retired.clone(), value.clone());
        let writer = spawn(move || {
            first.replace(value, &retired);
            retired.free_unused();
        });
        writer.join().unwrap();
    };
    drop(first.read());
    sync::deny_barrier();
    assert!(!sync::barrier());
    publish(&values[1]);
    publish(&values[2]);
    assert_eq!(is_kept(), [true, false, true, false]);
    // Any read will do, even of a value that has not been replaced.
    drop(other.read());
    publish(&values[3]);
    assert_eq!(is_kept(), [false, false, false, true]);
}

/// A slot's owner writes its counters with no atomic add, and trusts its hazard to be as it left it.
pub fn a_slot_passes_from_thread_to_thread_with_what_it_holds() {
    let places = Rc::new([(); THREADS].map(UnsafeCell::new));
    let threads = [(); 2].map(|()| {
        let places = places.clone();
        spawn(move || places[slots::take()].with_mut(|_| ()))
    });
    for thread in threads {
        thread.join().unwrap();
    }
    assert_eq!(slots::take(), 0, "every slot was given back");
}
