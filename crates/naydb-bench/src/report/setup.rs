//! The keys, values and store options of a run, in words.

use serde::Serialize;

use crate::dataset::Dataset;
use crate::format::{count, size};
use crate::settings::{Settings, read_mode_name};

#[derive(Debug, Serialize)]
pub(super) struct KeysUsed {
    source: String,
    count: u64,
    mean_bytes: usize,
    #[serde(skip)]
    values: String,
}

impl KeysUsed {
    pub(super) fn new(data: &Dataset) -> Self {
        Self {
            source: data.name.clone(),
            count: data.count(),
            mean_bytes: data.key_bytes,
            values: data.describe_values(),
        }
    }
}

pub(super) fn facts(keys: &KeysUsed, settings: &Settings) -> Vec<(&'static str, String)> {
    let about_keys = format!(
        "{} distinct ({}), {} bytes on average; seed {}",
        count(keys.count),
        keys.source,
        keys.mean_bytes,
        settings.seed
    );
    let mut stores = format!(
        "compression {}, read by {}",
        settings.compression,
        read_mode_name(settings.read_mode)
    );
    if let Some(bytes) = settings.cache_bytes {
        stores += &format!(", a cache of {}", size(bytes as u64));
    }
    vec![
        ("Keys", about_keys),
        ("Values", keys.values.clone()),
        ("Stores", stores),
    ]
}
