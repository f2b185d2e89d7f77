//! The saved formats. Numbers are little-endian, and fractions IEEE 754 doubles.
//!
//! ```text
//! saved    = "OHBF"  version:u8  kind:u8  body  crc32:u32    the CRC covers all before it
//! kind 1   = seed:u64  layer                                 a Filter
//! kind 2   = seed:u64  first_capacity:u64  rate:f64  tightening:f64  expansion:u32
//!            scaling:u8  room:u64  layers:u32  layer...      a ScalableFilter
//! layer    = partition_count:u8  blocks:u64  64 bytes a block
//! ```
//!
//! Later versions keep the magic, the version byte and the CRC where they are, so that damage is
//! never mistaken for a newer format.

#[cfg(feature = "serde")]
mod with_serde;

use crate::blocks::Blocks;
use crate::error::{Error, damaged};
use crate::filter::Filter;
use crate::growth::ScalableOptions;
use crate::partitions::BLOCK_BYTES;
use crate::probe::Prober;
use crate::scalable::ScalableFilter;
use crate::view::FilterView;

const MAGIC: &[u8] = b"OHBF";
const VERSION: u8 = 1;
const FILTER: u8 = 1;
const SCALABLE: u8 = 2;

impl Filter {
    /// The filter in a versioned, checksummed format that every platform and every later version
    /// of this crate reads.
    ///
    /// ```
    /// use ohbf::Filter;
    ///
    /// let mut filter = Filter::with_rate(1000, 0.01)?;
    /// filter.insert("fig");
    /// assert_eq!(Filter::from_bytes(&filter.to_bytes())?, filter);
    /// # Ok::<(), ohbf::Error>(())
    /// ```
    #[must_use]
    pub fn to_bytes(&self) -> Vec<u8> {
        seal(
            FILTER,
            &[&self.seed.to_le_bytes()],
            std::slice::from_ref(self),
        )
    }

    /// Loads what [`to_bytes`](Self::to_bytes) saved. It allocates about as much as it is given,
    /// whatever the bytes claim.
    ///
    /// # Errors
    /// [`Error::Damaged`], [`Error::NewerFormat`] or [`Error::OutOfMemory`].
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let mut body = Body::open(bytes, FILTER)?;
        let seed = u64::from_le_bytes(body.take()?);
        let filter = body.layer(seed)?;
        body.end().map(|()| filter)
    }
}

impl ScalableFilter {
    /// The chain and its options, in a versioned, checksummed format that every platform and
    /// every later version of this crate reads.
    ///
    /// ```
    /// use ohbf::ScalableFilter;
    ///
    /// let mut filter = ScalableFilter::new(1, 0.01)?;
    /// filter.insert("before")?;
    /// let mut loaded = ScalableFilter::from_bytes(&filter.to_bytes())?;
    /// loaded.insert("after")?;
    /// assert!(loaded.contains("before") && loaded.contains("after"));
    /// # Ok::<(), ohbf::Error>(())
    /// ```
    #[must_use]
    pub fn to_bytes(&self) -> Vec<u8> {
        let options = &self.options;
        let fields: [&[u8]; _] = [
            &options.seed.to_le_bytes(),
            &options.first_capacity.to_le_bytes(),
            &options.rate.to_le_bytes(),
            &options.tightening.to_le_bytes(),
            &options.expansion.to_le_bytes(),
            &[options.scaling.into()],
            &self.room.to_le_bytes(),
            &(self.layers.len() as u32).to_le_bytes(),
        ];
        seal(SCALABLE, &fields, &self.layers)
    }

    /// Loads what [`to_bytes`](Self::to_bytes) saved, ready to go on growing. It allocates about
    /// as much as it is given, whatever the bytes claim.
    ///
    /// # Errors
    /// [`Error::Damaged`], [`Error::NewerFormat`] or [`Error::OutOfMemory`].
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let mut body = Body::open(bytes, SCALABLE)?;
        let options = body.options()?;
        let room = u64::from_le_bytes(body.take()?);
        let count = u32::from_le_bytes(body.take()?) as usize;
        if !(1..=options.max_layers()).contains(&count) || room > options.capacity(count - 1) {
            return Err(damaged("its counts do not fit its options"));
        }
        let read_layer = |index| {
            let layer = body.layer(options.seed)?;
            if layer.shape().mean_rate(options.capacity(index)) > options.budget(index) {
                return Err(damaged("a layer is too small for its budget"));
            }
            Ok(layer)
        };
        let layers = (0..count).map(read_layer).collect::<Result<_, _>>()?;
        body.end().map(|()| Self {
            options,
            layers,
            room,
        })
    }
}

fn seal(kind: u8, fields: &[&[u8]], layers: &[Filter]) -> Vec<u8> {
    let mut bytes = [MAGIC, &[VERSION, kind], &fields.concat()].concat();
    bytes.reserve_exact(
        layers
            .iter()
            .map(|layer| 9 + layer.as_blocks().len())
            .sum::<usize>()
            + 4,
    );
    for layer in layers {
        bytes.push(layer.partition_count());
        bytes.extend(layer.shape().blocks.to_le_bytes());
        bytes.extend_from_slice(layer.as_blocks());
    }
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

/// What is still unread of bytes whose checksum has been verified.
struct Body<'a>(&'a [u8]);

const CUT_SHORT: Error = Error::Damaged {
    problem: "it is cut short",
};

impl<'a> Body<'a> {
    fn open(bytes: &'a [u8], expected_kind: u8) -> Result<Self, Error> {
        if !bytes.starts_with(MAGIC) {
            return Err(damaged("it does not start with \"OHBF\""));
        }
        let (covered, crc) = bytes.split_last_chunk().ok_or(CUT_SHORT)?;
        if crc32fast::hash(covered) != u32::from_le_bytes(*crc) {
            return Err(damaged("its checksum does not match"));
        }
        let mut body = Self(covered.strip_prefix(MAGIC).ok_or(CUT_SHORT)?);
        match body.take()? {
            [VERSION, kind] if kind == expected_kind => Ok(body),
            [VERSION, FILTER] => Err(damaged("it holds a Filter, not a ScalableFilter")),
            [VERSION, SCALABLE] => Err(damaged("it holds a ScalableFilter, not a Filter")),
            [version, _] if version > VERSION => Err(Error::NewerFormat { version }),
            _ => Err(damaged("its version or kind is unknown")),
        }
    }

    fn take<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        let (field, rest) = self.0.split_first_chunk().ok_or(CUT_SHORT)?;
        self.0 = rest;
        Ok(*field)
    }

    fn options(&mut self) -> Result<ScalableOptions, Error> {
        const SENSELESS: Error = Error::Damaged {
            problem: "its options are out of range",
        };
        let options = ScalableOptions {
            seed: u64::from_le_bytes(self.take()?),
            first_capacity: u64::from_le_bytes(self.take()?),
            rate: f64::from_le_bytes(self.take()?),
            tightening: f64::from_le_bytes(self.take()?),
            expansion: u32::from_le_bytes(self.take()?),
            scaling: u8::from_le_bytes(self.take()?)
                .try_into()
                .or(Err(SENSELESS))?,
        };
        options.check().and(Ok(options)).or(Err(SENSELESS))
    }

    fn layer(&mut self, seed: u64) -> Result<Filter, Error> {
        let [partition_count] = self.take()?;
        let length = u64::from_le_bytes(self.take()?).saturating_mul(BLOCK_BYTES as u64);
        let bytes = usize::try_from(length)
            .ok()
            .and_then(|length| self.0.split_off(..length));
        let view = FilterView::new(bytes.ok_or(CUT_SHORT)?, partition_count)?;
        let blocks = Blocks::copy_of(view.blocks())?;
        Ok(Filter {
            blocks,
            prober: Prober::new(view.layout()),
            seed,
        })
    }

    fn end(self) -> Result<(), Error> {
        if self.0.is_empty() {
            Ok(())
        } else {
            Err(damaged("other bytes follow its last block"))
        }
    }
}
