//! Blocked One-Hash Bloom Filters.
