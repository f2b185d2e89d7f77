//! The fixed-size end of a table, which says where everything else is.
//!
//! ```text
//! footer = checksum:u32 filter_offset:u64 fences_offset:u64 keyspace:u64 id:u64
//!          filter_checksum:u32 fences_checksum:u32 prefix_len:u32 filter_kind:u8
//!          filter_probes:u8 compression:u8 version:u32 "naydbtbl"
//! ```

use crate::base::encoding::{Decoder, FORMAT_VERSION, Salt, below};
use crate::base::error::{Decoded, ensure};
use crate::base::key::KeyspaceId;
use crate::base::limits::MAX_AMOUNT;
use crate::base::options::{Compression, FilterKind};

pub(crate) const FOOTER_BYTES: u64 = 63;
const MAGIC: &[u8; 8] = b"naydbtbl";

#[derive(Debug, Clone, Copy)]
pub(crate) struct Footer {
    pub filter_offset: u64,
    pub fences_offset: u64,
    /// Where the footer itself starts. It is not stored.
    pub offset: u64,
    /// Whose table this is, which only a repair without a manifest needs to be told.
    pub keyspace: KeyspaceId,
    pub id: u64,
    pub filter_checksum: u32,
    pub fences_checksum: u32,
    pub prefix_len: u32,
    pub filter: FilterKind,
    pub filter_probes: u8,
    pub compression: Compression,
    pub version: u32,
}

impl Footer {
    pub fn encode(&self, number: u64) -> Vec<u8> {
        let mut bytes = vec![0; 4];
        bytes.extend(
            [
                self.filter_offset,
                self.fences_offset,
                self.keyspace,
                self.id,
            ]
            .map(u64::to_le_bytes)
            .as_flattened(),
        );
        bytes.extend(
            [self.filter_checksum, self.fences_checksum, self.prefix_len]
                .map(u32::to_le_bytes)
                .as_flattened(),
        );
        bytes.extend([
            self.filter as u8,
            self.filter_probes,
            self.compression as u8,
        ]);
        bytes.extend(self.version.to_le_bytes());
        bytes.extend(MAGIC);
        Salt::new(number, self.offset).seal(&mut bytes);
        bytes
    }

    pub fn decode(bytes: &[u8], number: u64, offset: u64) -> Decoded<Self> {
        ensure(bytes.ends_with(MAGIC), "the file does not end like a table")?;
        let mut fields =
            Decoder(Salt::new(number, offset).unseal(bytes, "the footer fails its checksum")?);
        let footer = Self {
            filter_offset: fields.u64()?,
            fences_offset: fields.u64()?,
            offset,
            keyspace: below(fields.u64()?, MAX_AMOUNT)?,
            id: fields.u64()?,
            filter_checksum: fields.u32()?,
            fences_checksum: fields.u32()?,
            prefix_len: fields.u32()?,
            filter: FilterKind::decode(fields.u8()?)?,
            filter_probes: fields.u8()?,
            compression: Compression::decode(fields.u8()?)?,
            version: fields.u32()?,
        };
        // A newer store is refused at its manifest, so a newer table here does not belong.
        ensure(
            (1..=FORMAT_VERSION).contains(&footer.version),
            "the table has an unknown format version",
        )?;
        ensure(
            [footer.filter_offset, footer.fences_offset, offset].is_sorted(),
            "the footer's offsets are out of order",
        )?;
        Ok(footer)
    }
}
