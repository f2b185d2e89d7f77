//! Every public item of release 1, with its signature and its traits. These tests are passed by
//! compiling: removing or changing an item breaks them, and adding one does not.
//!
//! Never edit the listing to make it compile, for a user's program would break in the same way.
//! `cargo check -p naydb --test release_1` checks it with no features, as most users build.

// The listing spells out each type as a user would meet it.
#![allow(dead_code, clippy::type_complexity)]

use std::panic::{RefUnwindSafe, UnwindSafe};

/// `Type { function(arguments) -> result; }`
macro_rules! functions {
    ($($type:ty { $($name:ident($($argument:ty),*) $(-> $result:ty)?;)* })*) => {
        $($(let _: fn($($argument),*) $(-> $result)? = <$type>::$name;)*)*
    };
}

/// `Struct { field: Type }`
macro_rules! fields {
    ($($type:ty { $($name:ident: $field:ty),* })*) => {
        $($(let _: fn($type) -> $field = |value| value.$name;)*)*
    };
}

/// `Enum::Variant { field: Type }`
macro_rules! variants {
    ($($type:ident::$variant:ident { $($name:tt: $field:ty),* })*) => {
        $($(let _: fn($type) -> Option<$field> = |value| match value {
            $type::$variant { $name: field, .. } => Some(field),
            _ => None,
        };)*)*
    };
}

/// `Type, Type: [Trait + Trait]`
macro_rules! implements {
    ($($($type:ty),+: [$($traits:tt)*])*) => {
        $({
            fn check<T: $($traits)*>() {}
            $(check::<$type>();)+
        })*
    };
}

mod filter;
mod store;

/// All the traits that the compiler implements unasked, and so drops without a warning.
trait Auto: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe {}
impl<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe> Auto for T {}
