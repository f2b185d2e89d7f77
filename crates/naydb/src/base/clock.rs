//! The time by which values expire.
//!
//! Reads and new deadlines go by the system's clock. That clock can be wrong for a while, and a read
//! is right again once it is corrected, but a value that compaction has removed is gone for good. So
//! flush and compaction go by [`Clock::safe_now`], which follows a forward step only once the step
//! has lasted.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;

/// Milliseconds since 1970.
pub(crate) type Timestamp = u64;

/// The end of the year 9999, which every system can represent. Later deadlines come then.
const LAST_TIMESTAMP: Timestamp = 253_402_300_799_999;

/// How long a forward step must last before data is removed by it. A time server corrects a clock
/// well within this.
const PROBATION: Duration = Duration::from_secs(600);

/// A smaller change of the lead may be only the time between two readings.
const STEP_NANOS: i128 = 1_000_000_000;

pub(crate) fn timestamp_of(time: SystemTime) -> Timestamp {
    after(0, time.duration_since(UNIX_EPOCH).unwrap_or_default())
}

pub(crate) fn time_of(timestamp: Timestamp) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(timestamp.min(LAST_TIMESTAMP))
}

fn after(start: Timestamp, time: Duration) -> Timestamp {
    (u128::from(start) + time.as_millis()).min(LAST_TIMESTAMP.into()) as Timestamp
}

fn time_at(uptime: Duration, lead: i128) -> Timestamp {
    let nanos = (uptime.as_nanos() as i128 + lead).max(0);
    after(0, Duration::from_nanos_u128(nanos as u128))
}

/// What the manifest remembers of the clock. To the next open, the time for which the store was
/// closed looks like a forward step.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct ClockRecord {
    /// A time that has surely passed.
    pub trusted: Timestamp,
    /// The time that an earlier open read. It is trusted once the clock is well past it, so that a
    /// program that opens the store only briefly gets its space back too.
    pub on_probation: Timestamp,
}

impl ClockRecord {
    /// For a store whose format kept no record: no time is known to have passed.
    pub const UNKNOWN: Self = Self {
        trusted: 0,
        on_probation: LAST_TIMESTAMP,
    };
}

pub(crate) struct Clock {
    manual: Option<ManualClock>,
    created: Instant,
    on_probation: Timestamp,
    trust: Mutex<Trust>,
}

/// Each `i128` is how many nanoseconds the system's clock is ahead of the monotonic one. Only a step
/// of the system's clock changes that lead.
#[derive(Default)]
struct Trust {
    trusted_lead: i128,
    /// The lead at the open, less any backward step since.
    least_lead: i128,
    /// The most that is trusted for a user who cannot wait.
    hurried_lead: i128,
    is_hurried: bool,
    /// The least lead seen since `window_start`. It is trusted once the window is a probation long.
    window_lead: i128,
    window_start: Duration,
}

impl Clock {
    /// With no `record`, as for a new store, the present time is trusted.
    pub fn new(manual: Option<ManualClock>, record: Option<ClockRecord>) -> Self {
        let mut clock = Self {
            manual,
            created: Instant::now(),
            on_probation: 0,
            trust: Mutex::default(),
        };
        let ((uptime, lead), now) = (clock.uptime_and_lead(), clock.now());
        let (trusted, on_probation) = match record {
            Some(it) if now < after(it.on_probation, PROBATION) => (it.trusted, it.on_probation),
            Some(it) => (it.trusted.max(it.on_probation), now),
            None => (now, now),
        };
        let unconfirmed = Duration::from_millis(now.saturating_sub(trusted));
        clock.on_probation = on_probation.min(now);
        *clock.trust.get_mut() = Trust {
            trusted_lead: lead - unconfirmed.as_nanos() as i128,
            least_lead: lead,
            hurried_lead: lead - unconfirmed.saturating_sub(PROBATION).as_nanos() as i128,
            is_hurried: false,
            window_lead: lead,
            window_start: uptime,
        };
        clock
    }

    /// The system's time.
    pub fn now(&self) -> Timestamp {
        after(0, self.since_1970())
    }

    pub fn deadline_in(&self, time: Duration) -> Timestamp {
        after(self.now(), time)
    }

    /// The time up to which expired values may be removed: [`now`](Self::now), less any forward step
    /// that is still on probation.
    pub fn safe_now(&self) -> Timestamp {
        let trust = &mut *self.trust.lock();
        let (uptime, mut lead) = (self.update(trust), trust.trusted_lead);
        if trust.is_hurried {
            lead = lead.max(trust.hurried_lead.min(trust.least_lead));
        }
        time_at(uptime, lead)
    }

    /// Reads both clocks, brings `trust` up to date, and returns the uptime.
    fn update(&self, trust: &mut Trust) -> Duration {
        let (uptime, lead) = self.uptime_and_lead();
        // With no step on probation, a new one need not wait for the present window to end.
        if trust.window_lead < trust.trusted_lead + STEP_NANOS
            && lead >= trust.trusted_lead + STEP_NANOS
        {
            (trust.window_lead, trust.window_start) = (lead, uptime);
        }
        trust.window_lead = trust.window_lead.min(lead);
        trust.trusted_lead = trust.trusted_lead.min(lead);
        trust.least_lead = trust.least_lead.min(lead);
        if uptime >= trust.window_start + PROBATION {
            trust.trusted_lead = trust.trusted_lead.max(trust.window_lead);
            (trust.window_lead, trust.window_start) = (lead, uptime);
        }
        uptime
    }

    /// Trusts up to a probation's length of the time for which the store was closed, for a user who asks
    /// for space and cannot wait. If the clock is wrong, that costs only values which were about to expire.
    pub fn trust_short_closure(&self) {
        self.trust.lock().is_hurried = true;
    }

    /// What was trusted in a hurry is left out, or each open would add to it.
    pub fn record(&self) -> ClockRecord {
        let trust = &mut *self.trust.lock();
        let uptime = self.update(trust);
        ClockRecord {
            trusted: time_at(uptime, trust.trusted_lead),
            // If the clock has been put back since the open, the time that it gave then was wrong.
            on_probation: self.on_probation.min(time_at(uptime, trust.least_lead)),
        }
    }

    /// Whether the clock has been put back behind what `record` would have the next open trust.
    pub fn contradicts(&self, record: ClockRecord) -> bool {
        self.now() + (STEP_NANOS / 1_000_000) as u64 <= record.trusted.max(record.on_probation)
    }

    /// The monotonic clock is read first. A pause between the two readings then overstates the lead,
    /// and only the least lead counts.
    fn uptime_and_lead(&self) -> (Duration, i128) {
        let uptime = match &self.manual {
            Some(manual) => Duration::from_millis(manual.0.uptime.load(Relaxed)),
            None => self.created.elapsed(),
        };
        let lead = self.since_1970().as_nanos() as i128 - uptime.as_nanos() as i128;
        (uptime, lead)
    }

    fn since_1970(&self) -> Duration {
        match &self.manual {
            Some(manual) => Duration::from_millis(manual.0.system.load(Relaxed)),
            None => UNIX_EPOCH.elapsed().unwrap_or_default(),
        }
    }
}

/// A clock that a test sets by hand. It starts at 1970, and its clones show the same time.
#[derive(Debug, Clone, Default)]
pub struct ManualClock(Arc<ManualReadings>);

/// In milliseconds.
#[derive(Debug, Default)]
struct ManualReadings {
    system: AtomicU64,
    uptime: AtomicU64,
}

#[cfg(any(test, feature = "unstable"))]
impl ManualClock {
    /// Lets time pass until `time`, or sets the clock back to it.
    pub fn set(&self, time: SystemTime) {
        let time = timestamp_of(time);
        let passed = time.saturating_sub(self.0.system.swap(time, Relaxed));
        self.0.uptime.fetch_add(passed, Relaxed);
    }

    /// Changes the system's clock, as an administrator would, with no time passing.
    pub fn step_to(&self, time: SystemTime) {
        self.0.system.store(timestamp_of(time), Relaxed);
    }
}

impl PartialEq for ManualClock {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Timestamp = 60_000;
    const DAY: Timestamp = 24 * 60 * MINUTE;

    fn open_at(time: Timestamp, record: Option<ClockRecord>) -> (ManualClock, Clock) {
        let manual = ManualClock::default();
        manual.set(time_of(time));
        (manual.clone(), Clock::new(Some(manual), record))
    }

    #[test]
    fn a_forward_step_is_followed_only_once_it_has_lasted() {
        let (manual, clock) = open_at(DAY, None);
        manual.step_to(time_of(2 * DAY));
        for minute in 0..=20 {
            manual.set(time_of(2 * DAY + minute * MINUTE));
            clock.trust_short_closure();
            let day = if minute < 10 { DAY } else { 2 * DAY };
            assert_eq!(clock.safe_now(), day + minute * MINUTE);
        }
        manual.step_to(time_of(DAY));
        assert_eq!((clock.now(), clock.safe_now()), (DAY, DAY));
    }

    #[test]
    fn short_lives_come_to_trust_the_time_of_an_earlier_open() {
        let mut record = open_at(DAY, None).1.record();
        for minute in 0..100 {
            let now = 2 * DAY + minute * MINUTE;
            record = open_at(now, Some(record)).1.record();
            match minute {
                ..10 => assert_eq!(record.trusted, DAY),
                _ => assert!((now - 20 * MINUTE..=now - 10 * MINUTE).contains(&record.trusted)),
            }
        }
    }
}
