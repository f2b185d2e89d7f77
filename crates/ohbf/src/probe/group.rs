//! A layout's partitions in one or two groups of at most eight, which is what a vector holds.

use std::array;
use std::sync::LazyLock;

#[cfg(target_arch = "x86_64")]
use super::lanes::Lanes;
#[cfg(target_arch = "aarch64")]
use super::neon::Lanes;
use super::portable::Divisors;
use crate::partitions::{Layout, VECTOR_LANES};

/// The constants that each code path needs to probe some partitions.
#[repr(C)]
pub(super) struct Group {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    pub lanes: Lanes,
    divisors: Divisors,
}

impl Group {
    /// The first group of a layout, and the second if it has more than eight partitions.
    pub fn of(layout: Layout) -> (&'static Self, Option<&'static Self>) {
        static ALL: LazyLock<Vec<(Group, Option<Group>)>> =
            LazyLock::new(|| Layout::all_of_one_line().map(Group::split).collect());
        let (first, second) = &ALL[layout.index()];
        (first, second.as_ref())
    }

    #[inline(always)]
    pub fn portable(&self) -> &Divisors {
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        std::hint::cold_path();
        &self.divisors
    }

    /// Cuts the partitions into eight slices, and takes the first and the last of each. Some are
    /// then in several lanes, which changes no answer; the portable path takes each only once.
    fn split(layout: Layout) -> (Self, Option<Self>) {
        let all: Vec<_> = layout.partitions().collect();
        let mut unprobed: Vec<_> = all.iter().copied().map(Some).collect();
        let mut group = |indexes: [usize; VECTOR_LANES]| Self {
            #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
            lanes: Lanes::new(indexes.map(|index| all[index])),
            divisors: Divisors::new(indexes.iter().filter_map(|&index| unprobed[index].take())),
        };
        let slice_start = |lane| lane * all.len() / VECTOR_LANES;
        let first = group(array::from_fn(slice_start));
        let second = (all.len() > VECTOR_LANES)
            .then(|| group(array::from_fn(|lane| slice_start(lane + 1) - 1)));
        (first, second)
    }
}
