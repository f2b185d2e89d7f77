//! How the `naydb` command and its laboratory write numbers, bytes and tables for people. Its
//! interface follows their needs.
//!
//! ```
//! use naydb_text::{counted, number, percent};
//!
//! assert_eq!([number(0.012345), number(12345.6)], ["0.0123", "12,346"]);
//! assert_eq!(percent(0.00985), "0.985%");
//! assert_eq!(percent(4.321e-20), "4.32e-18%");
//! assert_eq!([counted(1, "run"), counted(1200, "entry")], ["1 run", "1,200 entries"]);
//! ```

mod escape;
mod figures;
mod grid;

pub use escape::{escape, escape_controls, excerpt, steers_terminal};
pub use figures::{count, counted, number, percent, size};
pub use grid::{Column, grid};
