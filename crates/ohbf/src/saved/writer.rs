//! Writes the saved formats.

use std::io::{self, Write};

use super::{FILTER, FIRST_VERSION, MAGIC, SCALABLE, VERSION, version_with};
use crate::atomic::{AtomicFilter, CHUNK_BLOCKS};
use crate::chain::Chain;
use crate::filter::Filter;
use crate::model::Shape;
use crate::partitions::{BLOCK_BYTES, Block};

/// What each kind takes beside its layers, and what a layer takes beside its blocks.
const FILTER_BYTES: usize = 18;
const SCALABLE_BYTES: usize = 59;
const LAYER_BYTES: usize = 9;

pub(super) trait Save {
    fn save(&self, writer: Writer) -> io::Result<()>;

    /// How many bytes `save` would write now.
    fn saved_len(&self) -> usize;
}

impl Save for Filter {
    fn save(&self, mut writer: Writer) -> io::Result<()> {
        writer.header(
            version_with(self.shape().layout),
            FILTER,
            &[&self.seed.to_le_bytes()],
        )?;
        writer.shape(self.shape())?;
        writer.write(self.as_blocks())?;
        writer.finish()
    }

    fn saved_len(&self) -> usize {
        FILTER_BYTES + LAYER_BYTES + self.as_blocks().len()
    }
}

impl Save for AtomicFilter {
    fn save(&self, mut writer: Writer) -> io::Result<()> {
        writer.header(
            version_with(self.shape().layout),
            FILTER,
            &[&self.seed().to_le_bytes()],
        )?;
        writer.layer(self.shape(), |first, blocks| self.read(first, blocks))?;
        writer.finish()
    }

    fn saved_len(&self) -> usize {
        FILTER_BYTES + LAYER_BYTES + self.bytes()
    }
}

impl Save for Chain {
    fn save(&self, mut writer: Writer) -> io::Result<()> {
        let (options, snapshots) = (&self.options, self.snapshot());
        let last = snapshots.len() - 1;
        let room = options.capacity(last) - snapshots[last].count;
        let version = self.version(snapshots.len());
        let fields: [&[u8]; _] = [
            &options.seed.to_le_bytes(),
            &options.first_capacity.to_le_bytes(),
            &options.rate.to_le_bytes(),
            &options.tightening.to_le_bytes(),
            &options.expansion.to_le_bytes(),
            &[options.scaling.into()],
            &room.to_le_bytes(),
            &(snapshots.len() as u32).to_le_bytes(),
        ];
        writer.header(version, SCALABLE, &fields)?;
        if version > FIRST_VERSION {
            writer.write(&(options.overtightened as u32).to_le_bytes())?;
        }
        for snapshot in snapshots {
            let shape = snapshot.layer.filter.shape();
            writer.layer(shape, |first, blocks| snapshot.read(first, blocks))?;
        }
        writer.finish()
    }

    fn saved_len(&self) -> usize {
        let layers = self
            .layers()
            .map(|layer| LAYER_BYTES + layer.filter.bytes());
        let added = match self.version(self.layers().count()) {
            FIRST_VERSION => 0,
            _ => size_of::<u32>(),
        };
        SCALABLE_BYTES + added + layers.sum::<usize>()
    }
}

impl Chain {
    /// The oldest version that can hold the first `count` layers.
    fn version(&self, count: usize) -> u8 {
        if count > self.options.tightening_layers() {
            return VERSION;
        }
        let layouts = self
            .layers()
            .take(count)
            .map(|layer| layer.filter.shape().layout);
        layouts.map(version_with).fold(FIRST_VERSION, u8::max)
    }
}

/// A stream, and the checksum of what has been written to it.
pub(super) struct Writer<'a> {
    stream: &'a mut dyn Write,
    crc: crc32fast::Hasher,
}

impl<'a> Writer<'a> {
    pub fn new(stream: &'a mut dyn Write) -> Self {
        let crc = crc32fast::Hasher::new();
        Self { stream, crc }
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.crc.update(bytes);
        self.stream.write_all(bytes)
    }

    fn header(&mut self, version: u8, kind: u8, fields: &[&[u8]]) -> io::Result<()> {
        self.write(&[&MAGIC[..], &[version, kind], &fields.concat()].concat())
    }

    fn shape(&mut self, shape: Shape) -> io::Result<()> {
        self.write(&[shape.layout.key_bits()])?;
        self.write(&shape.blocks.to_le_bytes())
    }

    /// A shared filter's blocks go through a buffer, so that the bytes that are checksummed are
    /// the ones that are written.
    fn layer(&mut self, shape: Shape, read: impl Fn(usize, &mut [Block])) -> io::Result<()> {
        self.shape(shape)?;
        let count = shape.blocks as usize;
        let mut buffer = vec![[0; BLOCK_BYTES]; count.min(CHUNK_BLOCKS)];
        for first in (0..count).step_by(CHUNK_BLOCKS) {
            buffer.truncate(count - first);
            read(first, &mut buffer);
            self.write(buffer.as_flattened())?;
        }
        Ok(())
    }

    fn finish(self) -> io::Result<()> {
        self.stream.write_all(&self.crc.finalize().to_le_bytes())?;
        self.stream.flush()
    }
}
