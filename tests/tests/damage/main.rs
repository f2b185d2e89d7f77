//! Damages the files of a small store in every place, and checks each read and each repair.

mod check;
mod dictionary;
mod forged;
mod log;
mod refusal;
mod repair;
mod sample;
mod sweep;
