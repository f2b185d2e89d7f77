//! Keeps each table's estimate of its garbage up to date.

use std::collections::HashMap;
use std::sync::Arc;

use super::Caller;
use crate::base::entry::KeyspaceId;
use crate::base::error::{Error, Result};
use crate::engine::store::Store;
use crate::table::{Survey, TableMeta};
use crate::tree::garbage;
use crate::tree::version::Version;

/// Surveys the tables that have come under newer ones, in one keyspace or in all.
pub(super) fn survey(store: &Store, caller: Caller, only: Option<KeyspaceId>) -> Result<()> {
    let may_compact = store.options.auto_compaction || matches!(caller, Caller::Full(_));
    if !may_compact || matches!(caller, Caller::Stalled | Caller::Compact) {
        return Ok(());
    }
    let (mut found, mut failure) = (Vec::new(), None);
    for (&id, keyspace) in &store.state().shape.keyspaces.clone() {
        let version = &keyspace.version;
        let is_due = store
            .lock_schedule()
            .surveys
            .get(&id)
            .is_none_or(|(done, backoff)| {
                done.as_ptr() != Arc::as_ptr(version)
                    && !(caller == Caller::Worker && backoff.is_waiting())
            });
        if !is_due || only.is_some_and(|only| only != id) {
            continue;
        }
        let surveyed = survey_version(store, version, &mut failure);
        let mut schedule = store.lock_schedule();
        let (done, backoff) = schedule.surveys.entry(id).or_default();
        backoff.record(surveyed.is_ok());
        match surveyed {
            Ok(surveys) if surveys.is_empty() => *done = Arc::downgrade(version),
            Ok(surveys) => found.push((id, surveys)),
            Err(error) => failure = Some(error),
        }
    }
    if !found.is_empty() {
        store.annotate(|shape| {
            for (id, surveys) in found {
                if let Some(keyspace) = shape.keyspaces.get_mut(&id) {
                    keyspace.version = annotated(&keyspace.version, &surveys);
                }
            }
        })?;
    }
    failure.map_or(Ok(()), Err)
}

fn survey_version(
    store: &Store,
    version: &Version,
    damage: &mut Option<Error>,
) -> Result<HashMap<u64, Survey>> {
    let mut surveys = HashMap::new();
    for (table, newer) in garbage::unsurveyed(version.runs()).take_while(|_| !store.is_closing()) {
        let survey = match garbage::survey(table, newer) {
            // Another try would end the same way, so the table keeps its old estimate.
            Err(error @ Error::Damaged { .. }) => {
                *damage = Some(error);
                Survey {
                    seq: garbage::newest_over(&table.meta, newer),
                    ..table.meta.survey
                }
            }
            survey => survey?,
        };
        surveys.insert(table.meta.number, survey);
    }
    Ok(surveys)
}

fn annotated(version: &Version, surveys: &HashMap<u64, Survey>) -> Arc<Version> {
    let mut runs = version.runs().to_vec();
    for run in &mut runs {
        let tables = run
            .tables
            .iter()
            .map(|table| match surveys.get(&table.meta.number) {
                Some(&survey) => table.with_meta(TableMeta {
                    survey,
                    ..table.meta.clone()
                }),
                None => table.clone(),
            });
        run.tables = tables.collect();
    }
    Version::new(runs)
}
