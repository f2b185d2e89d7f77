//! Reads the saved formats. Nothing is returned until the checksum has matched.

use std::io::{self, Read};

use super::{FILTER, FIRST_VERSION, MAGIC, SCALABLE, VERSION, version_with};
use crate::chain::Chain;
use crate::error::{Error, damaged};
use crate::filter::Filter;
use crate::growth::ScalableOptions;
use crate::layer::Layer;
use crate::model::Shape;
use crate::partitions::{BLOCK_BYTES, Layout};
use crate::scalable::ScalableFilter;

const CRC_BYTES: usize = 4;
/// The CRC of any bytes that end in the CRC of those before.
const CRC_OF_INTACT: u32 = 0x2144_df1c;

/// A layer is allocated only once one part in this many has arrived. Windows charges for memory
/// even while it is untouched, so a damaged size must not be believed.
const PROOF_PARTS: u64 = 256;

const NOT_A_FILTER: Error = damaged("it does not start with \"OHBF\"");
const BAD_CHECKSUM: Error = damaged("its checksum does not match");
const CUT_SHORT: Error = damaged("it is cut short");

/// With all the bytes at hand, the checksum can be checked before any field is believed.
pub(super) fn from_bytes<T>(
    mut bytes: &[u8],
    read: impl FnOnce(Reader) -> io::Result<T>,
) -> Result<T, Error> {
    if !bytes.starts_with(&MAGIC) {
        return Err(NOT_A_FILTER);
    }
    if crc32fast::hash(bytes) != CRC_OF_INTACT {
        return Err(BAD_CHECKSUM);
    }
    let len = bytes.len() as u64;
    match read(Reader::new(&mut bytes, len)) {
        Ok(filter) if bytes.is_empty() => Ok(filter),
        Ok(_) => Err(damaged("other bytes follow its last block")),
        Err(error) => Err(error.downcast().expect("reading a slice never fails")),
    }
}

/// A stream, and the checksum of what has been read from it.
pub(super) struct Reader<'a> {
    stream: io::Take<&'a mut dyn Read>,
    crc: crc32fast::Hasher,
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.stream.read(buffer)?;
        self.crc.update(&buffer[..len]);
        Ok(len)
    }
}

impl<'a> Reader<'a> {
    /// The stream is known to have no more than `max_len` bytes.
    pub fn new(stream: &'a mut dyn Read, max_len: u64) -> Self {
        Self {
            stream: stream.take(max_len),
            crc: crc32fast::Hasher::new(),
        }
    }

    pub fn filter(mut self) -> io::Result<Filter> {
        let version = self.header(FILTER)?;
        let seed = u64::from_le_bytes(self.field()?);
        let filter = self.layer(version, seed)?;
        self.finish()?;
        Ok(filter)
    }

    pub fn chain(mut self) -> io::Result<ScalableFilter> {
        let version = self.header(SCALABLE)?;
        let mut options = self.options()?;
        let room = u64::from_le_bytes(self.field()?);
        let count = u32::from_le_bytes(self.field()?) as usize;
        match version {
            FIRST_VERSION => options.set_tightened(count),
            _ => options.overtightened = u32::from_le_bytes(self.field()?) as usize,
        }
        if !(1..=options.reachable_layers()).contains(&count)
            || room > options.capacity(count - 1)
            || options.overtightened > count
        {
            return Err(damaged("its counts do not fit its options").into());
        }
        let mut layers = Vec::new();
        for index in 0..count {
            let (filter, capacity) = (self.layer(version, options.seed)?, options.capacity(index));
            if filter.shape().mean_rate(capacity) > options.budget(index) {
                return Err(damaged("a layer is too small for its budget").into());
            }
            let keys = capacity - if index + 1 == count { room } else { 0 };
            layers.push(Layer::new(filter.into(), capacity, keys));
        }
        self.finish()?;
        Ok(ScalableFilter(Chain::of(options, layers)))
    }

    /// Returns the version.
    fn header(&mut self, expected_kind: u8) -> io::Result<u8> {
        if self.field()? != MAGIC {
            return Err(NOT_A_FILTER.into());
        }
        let error = match self.field()? {
            [version @ FIRST_VERSION..=VERSION, kind] if kind == expected_kind => {
                return Ok(version);
            }
            [FIRST_VERSION..=VERSION, FILTER] => damaged("it holds a Filter, not a ScalableFilter"),
            [FIRST_VERSION..=VERSION, SCALABLE] => {
                damaged("it holds a ScalableFilter, not a Filter")
            }
            [version, _] if version > VERSION => {
                // Its length is unknown, so take it to end where the stream does.
                if io::copy(self, &mut io::sink())? < CRC_BYTES as u64 {
                    return Err(CUT_SHORT.into());
                }
                self.check_crc()?;
                Error::NewerFormat { version }
            }
            _ => damaged("its version or kind is unknown"),
        };
        Err(error.into())
    }

    fn options(&mut self) -> io::Result<ScalableOptions> {
        const SENSELESS: Error = damaged("its options are out of range");
        let options = ScalableOptions {
            seed: u64::from_le_bytes(self.field()?),
            first_capacity: u64::from_le_bytes(self.field()?),
            rate: f64::from_le_bytes(self.field()?),
            tightening: f64::from_le_bytes(self.field()?),
            expansion: u32::from_le_bytes(self.field()?),
            scaling: bool::try_from(u8::from_le_bytes(self.field()?)).or(Err(SENSELESS))?,
            overtightened: 0,
        };
        options.check().or(Err(SENSELESS))?;
        Ok(options)
    }

    fn layer(&mut self, version: u8, seed: u64) -> io::Result<Filter> {
        let [partition_count] = self.field()?;
        let blocks = u64::from_le_bytes(self.field()?);
        let len = blocks.saturating_mul(BLOCK_BYTES as u64);
        if len > self.stream.limit() {
            return Err(CUT_SHORT.into());
        }
        let layout = Layout::new(partition_count)
            .filter(|&layout| blocks > 0 && version_with(layout) <= version);
        let layout = layout.ok_or(damaged("it has no blocks, or an unknown partition count"))?;
        let (proof_len, mut proof) = (len / PROOF_PARTS, Vec::new());
        match self.take(proof_len).read_to_end(&mut proof) {
            Ok(read) if (read as u64) < proof_len => return Err(CUT_SHORT.into()),
            Err(error) if error.kind() == io::ErrorKind::OutOfMemory => {
                return Err(Error::OutOfMemory { bytes: len }.into());
            }
            read => read?,
        };
        let rest_len = len - proof_len;
        match Filter::with_shape(Shape { blocks, layout }, seed) {
            Ok(mut filter) => {
                let (start, rest) = filter.blocks.as_flattened_mut().split_at_mut(proof.len());
                start.copy_from_slice(&proof);
                self.fill(rest)?;
                Ok(filter)
            }
            // A size that the stream does not have is damage, and not a lack of memory.
            Err(_) if io::copy(&mut self.take(rest_len), &mut io::sink())? < rest_len => {
                Err(CUT_SHORT.into())
            }
            Err(refused) => Err(refused.into()),
        }
    }

    fn finish(mut self) -> io::Result<()> {
        self.field::<CRC_BYTES>()?;
        Ok(self.check_crc()?)
    }

    fn check_crc(&self) -> Result<(), Error> {
        match self.crc.clone().finalize() {
            CRC_OF_INTACT => Ok(()),
            _ => Err(BAD_CHECKSUM),
        }
    }

    fn field<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut field = [0; N];
        self.fill(&mut field)?;
        Ok(field)
    }

    fn fill(&mut self, buffer: &mut [u8]) -> io::Result<()> {
        match self.read_exact(buffer) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err(CUT_SHORT.into()),
            result => result,
        }
    }
}
