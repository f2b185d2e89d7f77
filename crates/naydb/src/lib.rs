//! An embeddable LSM key-value store.
