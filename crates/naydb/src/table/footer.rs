//! The end of a table, which says where everything else is.
//!
//! ```text
//! footer  = checksum:u32 store:u64 id:u64 keyspace base_seq compression:u8 prefix_len list(delimiter:u8)
//!           filter_name:sized filter_probes:u8 list(witness:u64) list(section)
//!           footer_len:u32 version:u32 "naydbtbl"
//! section = kind offset len checksum:u32
//! ```
//!
//! The footer has at most 1 KiB, and `footer_len` counts all of it. A section's `checksum` covers the bytes
//! that it points to. The footer and each section are salted with their own offset.
//!
//! | Field | Meaning |
//! |---|---|
//! | `id` | It must equal the manifest's, so another store's table is never taken for this one's |
//! | `base_seq` | The sequence number of each record that stores none. The manifest's figure overrides it, since an ingested table is written before it has a number |
//! | `compression` | 0 is none, 1 LZ4, 2 zstd and 3 tokens |
//! | `prefix_len`, `delimiter` | The [prefixes](Prefixes) that the filter holds. A length of 0 is none, and there is at most one delimiter |
//! | `filter_name` | `none`, `bloom`, `ohbf`, or the name of a custom filter |
//! | `witness` | One of up to four hashes that a custom filter holds. A read does without the filter if its name is unknown, or if it denies a witness |
//! | `kind` | 1 is the filter, 2 the fences, 3 the large entries and 4 the dictionary. A reader passes over any other kind |
//!
//! Format 2 has no list of delimiters. In format 1 the footer has 63 bytes:
//!
//! ```text
//! footer = checksum:u32 filter_offset:u64 fences_offset:u64 keyspace:u64 id:u64
//!          filter_checksum:u32 fences_checksum:u32 prefix_len:u32 filter:u8 filter_probes:u8
//!          compression:u8 version:u32 "naydbtbl"
//! ```

use std::ops::Range;

use super::Prefixes;
use crate::base::encoding::{Decoder, Encode, Format, Salt, below};
use crate::base::entry::{KeyspaceId, SeqNo};
use crate::base::error::{Decoded, Malformed, Result, ensure};
use crate::base::limits::{MAX_AMOUNT, MAX_COUNTER, MAX_KEY_BYTES};
use crate::base::options::{Compression, FilterKind};
use crate::fs::InFile;

const MAGIC: &[u8; 8] = b"naydbtbl";
const MAX_FOOTER_BYTES: u64 = 1024;
const V1_FOOTER_BYTES: usize = 63;

const FILTER: u64 = 1;
const FENCES: u64 = 2;
const LARGE_ENTRIES: u64 = 3;
const DICTIONARY: u64 = 4;

const NOT_A_TABLE: Malformed = Malformed("the file does not end like a table");

/// A part of a table that has a checksum of its own.
#[derive(Debug, Clone)]
pub(crate) struct Section {
    pub bytes: Range<u64>,
    pub checksum: u32,
}

#[derive(Debug, Clone)]
pub(crate) struct Footer {
    pub format: Format,
    /// Where the footer itself starts. It is not stored.
    pub offset: u64,
    /// Whose table this is, for when the manifest is lost or foreign. Format 1 names no store.
    pub store: Option<u64>,
    pub keyspace: KeyspaceId,
    pub id: u64,
    pub base_seq: SeqNo,
    pub compression: Compression,
    pub prefixes: Prefixes,
    pub filter_kind: FilterKind,
    pub filter_probes: u8,
    /// Hashes that a custom filter holds, which show whether a policy still reads it rightly.
    pub filter_witnesses: Vec<u64>,
    /// It follows the last block, and is empty if there is no filter.
    pub filter: Section,
    pub fences: Section,
    pub large_entries: Option<Section>,
    pub dictionary: Option<Section>,
}

impl Footer {
    /// Whether it is known to be of another store than the one with this id.
    pub fn is_foreign_to(&self, store: Option<u64>) -> bool {
        self.store.is_some() && self.store != store
    }

    pub fn encode(&self, number: u64) -> Vec<u8> {
        let mut out = vec![0; 4];
        out.extend(self.store.unwrap_or_default().to_le_bytes());
        out.extend(self.id.to_le_bytes());
        out.varints([self.keyspace, self.base_seq]);
        out.push(self.compression as u8);
        out.varint(self.prefixes.len as u64);
        out.sized(self.prefixes.delimiter.as_slice());
        out.sized(self.filter_kind.name().as_bytes());
        out.push(self.filter_probes);
        out.list(&self.filter_witnesses, |out, hash| {
            out.extend(hash.to_le_bytes())
        });
        let mut sections = vec![(FILTER, &self.filter), (FENCES, &self.fences)];
        sections.extend(self.large_entries.iter().map(|it| (LARGE_ENTRIES, it)));
        sections.extend(self.dictionary.iter().map(|it| (DICTIONARY, it)));
        out.list(&sections, |out, (kind, Section { bytes, checksum })| {
            out.varints([*kind, bytes.start, bytes.end - bytes.start]);
            out.extend(checksum.to_le_bytes());
        });
        let len = out.len() + 8 + MAGIC.len();
        out.extend((len as u32).to_le_bytes());
        out.extend((Format::CURRENT as u32).to_le_bytes());
        out.extend(MAGIC);
        Salt::new(number, self.offset).write_checksum(&mut out);
        out
    }

    pub fn read(file: &InFile, number: u64) -> Result<Self> {
        let (size, start) = (file.size(), file.size().saturating_sub(MAX_FOOTER_BYTES));
        let footer = Self::decode(&file.read(start..size)?, number, size);
        footer.map_err(|problem| problem.at(file.path(), size.saturating_sub(MAGIC.len() as u64)))
    }

    /// `tail` is the end of a file of `size` bytes.
    pub fn decode(tail: &[u8], number: u64, size: u64) -> Decoded<Self> {
        let trailer = tail.strip_suffix(MAGIC).and_then(<[u8]>::last_chunk::<8>);
        let mut trailer = Decoder(trailer.ok_or(NOT_A_TABLE)?);
        // A newer store is refused at its manifest, so a newer table here does not belong.
        let (len, format) = (trailer.u32()?, Format::decode(trailer.u32()?.into())?);
        let len = match format {
            Format::V1 => V1_FOOTER_BYTES,
            Format::V2 | Format::V3 => len as usize,
        };
        let start = tail.len().checked_sub(len).ok_or(NOT_A_TABLE)?;
        let offset = size - len as u64;
        let salt = Salt::new(number, offset);
        let fields = Decoder(salt.verify(&tail[start..], "the footer fails its checksum")?);
        let footer = match format {
            Format::V1 => Self::decode_v1(fields, offset)?,
            Format::V2 | Format::V3 => Self::decode_fields(fields, format, offset)?,
        };
        let sections = [&footer.filter, &footer.fences].into_iter();
        let places = sections
            .chain(&footer.large_entries)
            .chain(&footer.dictionary)
            .flat_map(|section| [section.bytes.start, section.bytes.end]);
        ensure(
            places.chain([offset]).is_sorted(),
            "the footer's offsets are out of order",
        )?;
        Ok(footer)
    }

    fn decode_fields(mut fields: Decoder<'_>, format: Format, offset: u64) -> Decoded<Self> {
        let (store, id) = (fields.u64()?, fields.u64()?);
        let keyspace = fields.varint_below(MAX_AMOUNT)?;
        let base_seq = fields.varint_below(MAX_COUNTER)?;
        let compression = Compression::decode(fields.u8()?)?;
        let prefixes = Prefixes {
            len: fields.varint_below(MAX_KEY_BYTES as u64 + 1)? as usize,
            delimiter: match format {
                Format::V1 | Format::V2 => None,
                Format::V3 => fields.sized()?.first().copied(),
            },
        };
        let (filter_kind, filter_probes) = (FilterKind::decode(fields.sized()?)?, fields.u8()?);
        let filter_witnesses = fields.list(Decoder::u64)?;
        let sections = fields.list(|fields| {
            let (kind, start) = (fields.varint()?, fields.varint_below(MAX_AMOUNT)?);
            let bytes = start..start + fields.varint_below(MAX_AMOUNT)?;
            let checksum = fields.u32()?;
            Ok((kind, Section { bytes, checksum }))
        })?;
        let section = |wanted| {
            let found = sections.iter().find(|(kind, _)| *kind == wanted);
            found.map(|(_, section)| section.clone())
        };
        let required = |kind| section(kind).ok_or(Malformed("the footer lacks a section"));
        Ok(Self {
            format,
            offset,
            store: Some(store),
            keyspace,
            id,
            base_seq,
            compression,
            prefixes,
            filter_kind,
            filter_witnesses,
            filter_probes,
            filter: required(FILTER)?,
            fences: required(FENCES)?,
            large_entries: section(LARGE_ENTRIES),
            dictionary: section(DICTIONARY),
        })
    }

    fn decode_v1(mut fields: Decoder<'_>, offset: u64) -> Decoded<Self> {
        let (filter_offset, fences_offset) = (fields.u64()?, fields.u64()?);
        Ok(Self {
            format: Format::V1,
            offset,
            store: None,
            keyspace: below(fields.u64()?, MAX_AMOUNT)?,
            id: fields.u64()?,
            base_seq: 0,
            filter: Section {
                bytes: filter_offset..fences_offset,
                checksum: fields.u32()?,
            },
            fences: Section {
                bytes: fences_offset..offset,
                checksum: fields.u32()?,
            },
            large_entries: None,
            dictionary: None,
            prefixes: Prefixes {
                len: fields.u32()? as usize,
                delimiter: None,
            },
            filter_witnesses: Vec::new(),
            filter_kind: FilterKind::decode_v1(fields.u8()?)?,
            filter_probes: fields.u8()?,
            compression: Compression::decode(fields.u8()?)?,
        })
    }
}
