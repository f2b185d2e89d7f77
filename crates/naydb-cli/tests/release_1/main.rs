//! The flags and the JSON fields of release 1, which scripts rely on. Removing or changing one
//! fails these tests, and adding one does not. Never edit a listing to make them pass.

mod flags;
mod json;
#[allow(dead_code)]
#[path = "../tools/sandbox.rs"]
mod sandbox;
