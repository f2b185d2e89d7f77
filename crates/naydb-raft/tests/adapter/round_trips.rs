//! An entry reads back equal, or is refused before it is acknowledged.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddr};

use naydb_raft::{LogStore, MAX_COMMAND_BYTES};
use openraft::storage::{RaftLogStorage, RaftLogStorageExt};
use openraft::type_config::alias::EntryOf;
use openraft::{Config, EntryPayload, RaftLogReader};
use serde::{Deserialize, Serialize};

use crate::support::{id, in_memory};

/// One type has all the cases, since the log's code is compiled again for each type.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
enum Request {
    Tagged(Tagged),
    Flattened {
        #[serde(flatten)]
        field: Field,
    },
    Untagged(Untagged),
    Address(SocketAddr),
    Wide(u128),
    Map(HashMap<u32, Option<f64>>),
    Patch(Option<Option<u8>>),
    Flag(Option<()>),
    Skipping {
        #[serde(skip)]
        skipped: u8,
    },
    Text(String),
    Both(Box<Request>, Box<Request>),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type")]
enum Tagged {
    Holding { field: Field },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
enum Field {
    Address(SocketAddr),
    Ip(IpAddr),
    Wide(u128),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Untagged {
    List(Vec<u8>),
    Unit(Unit),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Unit;

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:?}")
    }
}

openraft::declare_raft_types!(Requests: D = Request, R = ());

type Log = LogStore<Requests>;

/// The two places in which serde reads a field through a buffer of its own.
fn buffered(field: Field) -> [Request; 2] {
    let tagged = Tagged::Holding {
        field: field.clone(),
    };
    [Request::Tagged(tagged), Request::Flattened { field }]
}

fn entry(index: u64, request: Request) -> EntryOf<Requests> {
    let (log_id, payload) = (id(1, index), EntryPayload::Normal(request));
    openraft::Entry { log_id, payload }
}

#[tokio::test]
async fn an_acknowledged_entry_reads_back_equal() {
    let mut requests = vec![
        Request::Address("[fe80::1%3]:80".parse().unwrap()),
        Request::Wide(u128::MAX),
        Request::Map((0..100).map(|it| (it, Some(it.into()))).collect()),
        Request::Patch(Some(Some(1))),
        Request::Patch(None),
        Request::Untagged(Untagged::List(Vec::new())),
    ];
    requests.extend(buffered(Field::Address("192.0.2.1:80".parse().unwrap())));
    requests.extend(buffered(Field::Ip("2001:db8::1".parse().unwrap())));
    requests.iter().try_for_each(Log::check).unwrap();

    let db = in_memory();
    let entries = Vec::from_iter((0..).zip(requests).map(|(index, it)| entry(index, it)));
    let mut log = Log::open(&db, "log", None, &Config::default()).unwrap();
    log.blocking_append(entries.clone()).await.unwrap();
    for mut log in [
        log,
        Log::open(&db, "log", None, &Config::default()).unwrap(),
    ] {
        let found = log.try_get_log_entries(0..entries.len() as u64).await;
        assert_eq!(found.unwrap(), entries);
    }
}

/// The map reads back in another order.
fn with_a_nan() -> Request {
    let numbers = (1..100).map(|it| (it, Some(it.into())));
    Request::Map(numbers.chain([(0, Some(-f64::NAN))]).collect())
}

#[tokio::test]
async fn a_nan_is_accepted_and_reads_back_bit_for_bit() {
    let bits = |request: &Request| {
        let Request::Map(map) = request else {
            panic!("{request}");
        };
        BTreeMap::from_iter(map.iter().map(|(&key, it)| (key, it.map(f64::to_bits))))
    };
    Log::check(&with_a_nan()).unwrap();
    let db = in_memory();
    let open = || Log::open(&db, "log", None, &Config::default()).unwrap();
    open()
        .blocking_append([entry(0, with_a_nan())])
        .await
        .unwrap();
    let found = open().try_get_log_entries(..).await.unwrap();
    assert!(
        matches!(&found[0].payload, EntryPayload::Normal(it) if bits(it) == bits(&with_a_nan()))
    );
}

#[tokio::test]
async fn an_entry_that_would_not_read_back_equal_is_refused() {
    let mut requests = vec![
        Request::Patch(Some(None)),
        Request::Flag(Some(())),
        Request::Untagged(Untagged::Unit(Unit)),
        Request::Skipping { skipped: 1 },
    ];
    requests.extend(buffered(Field::Wide(1)));
    // A NaN, which is unequal to itself, hides none of them.
    let beside_a_nan = |it| Request::Both(with_a_nan().into(), Box::new(it));
    requests.extend(requests.clone().into_iter().map(beside_a_nan));

    let mut log = Log::open(&in_memory(), "log", None, &Config::default()).unwrap();
    for request in requests {
        let error = Log::check(&request).expect_err(&request.to_string());
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        let entries = [entry(0, Request::Wide(0)), entry(1, request)];
        let error = log.blocking_append(entries).await.unwrap_err();
        let error = error.to_string();
        assert!(error.contains("entry 1 is refused: it would"), "{error}");
        assert!(error.contains("LogStore::check"), "{error}");
        assert_eq!(log.get_log_state().await.unwrap().last_log_id, None);
        assert_eq!(log.try_get_log_entries(0..1).await.unwrap(), []);
    }
}

#[test]
fn a_request_too_large_for_the_log_fails_its_check() {
    let error = Log::check(&Request::Text("\0".repeat(MAX_COMMAND_BYTES))).unwrap_err();
    assert!(error.to_string().contains("too large"), "{error}");
}

/// A later release must read what this one stored.
#[tokio::test]
async fn an_entry_in_the_readable_form_keeps_its_format() {
    let db = in_memory();
    let mut log = Log::open(&db, "log", None, &Config::default()).unwrap();
    let scoped = Request::Address("[fe80::1%3]:80".parse().unwrap());
    log.blocking_append([entry(3, scoped)]).await.unwrap();
    let expected: [&[u8]; 2] = [
        b"\xc1\x82\xa6log_id\x82\xa9leader_id\x82\xa4term\x01\xa7node_id\x02\xa5index\x03",
        b"\xa7payload\x81\xa6Normal\x81\xa7Address\xae[fe80::1%3]:80",
    ];
    let stored = db.keyspace("log").unwrap().get(3_u64.to_be_bytes());
    assert_eq!(stored.unwrap().unwrap().to_vec(), expected.concat());
}
