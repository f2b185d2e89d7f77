//! Tagged fields, which let a later release add to the manifest without a new format.
//!
//! ```text
//! fields = (number | bytes)*
//! number = (tag << 1):varint     value:varint
//! bytes  = (tag << 1 | 1):varint value:sized
//! ```
//!
//! A field that is left out is 0 or empty, or none if it is [optional](FieldWriter::optional). A list is
//! a repeated field, and no other field may be repeated.
//!
//! A reader that meets an unknown tag below 64 must refuse the store, because it would misread it. It
//! passes over an unknown tag from 64 on, and leaves that field out of the next manifest that it writes.

use crate::base::encoding::{Decoder, Encode, below};
use crate::base::error::{Decoded, Malformed, ensure};

pub(super) type Tag = u64;

const FIRST_OPTIONAL_TAG: Tag = 64;

#[derive(Default)]
pub(super) struct FieldWriter(pub Vec<u8>);

impl FieldWriter {
    pub fn number(&mut self, tag: Tag, value: u64) {
        self.optional(tag, (value != 0).then_some(value));
    }

    /// For a number of which 0 is not the same as none.
    pub fn optional(&mut self, tag: Tag, value: Option<u64>) {
        if let Some(value) = value {
            self.0.varints([tag << 1, value]);
        }
    }

    pub fn bytes(&mut self, tag: Tag, value: &[u8]) {
        self.0.varint(tag << 1 | 1);
        self.0.sized(value);
    }

    /// Adds a field that holds fields of its own for each of `items`.
    pub fn list<T>(
        &mut self,
        tag: Tag,
        items: impl IntoIterator<Item = T>,
        write: fn(&mut Self, T),
    ) {
        let mut inner = Self::default();
        for item in items {
            inner.0.clear();
            write(&mut inner, item);
            self.bytes(tag, &inner.0);
        }
    }
}

/// The fields that have not been taken yet.
pub(super) struct FieldReader<'a> {
    numbers: Vec<(Tag, u64)>,
    bytes: Vec<(Tag, &'a [u8])>,
}

impl<'a> FieldReader<'a> {
    /// Lets `read` take the fields in `bytes`, and fails if it leaves any that it had to understand.
    pub fn read<T>(bytes: &'a [u8], read: impl FnOnce(&mut Self) -> Decoded<T>) -> Decoded<T> {
        let (mut rest, mut numbers, mut bytes) = (Decoder(bytes), Vec::new(), Vec::new());
        while !rest.0.is_empty() {
            match rest.varint()? {
                key if key % 2 == 0 => numbers.push((key >> 1, rest.varint()?)),
                key => bytes.push((key >> 1, rest.sized()?)),
            }
        }
        let mut fields = Self { numbers, bytes };
        let item = read(&mut fields)?;
        let number_tags = fields.numbers.iter().map(|field| field.0);
        let mut unknown = number_tags.chain(fields.bytes.iter().map(|field| field.0));
        if unknown.any(|tag| tag < FIRST_OPTIONAL_TAG) {
            return Err(Malformed::NEEDS_NEWER);
        }
        Ok(item)
    }

    /// A number that must be below `limit`.
    pub fn number(&mut self, tag: Tag, limit: u64) -> Decoded<u64> {
        below(self.optional(tag)?.unwrap_or(0), limit)
    }

    pub fn optional(&mut self, tag: Tag) -> Decoded<Option<u64>> {
        take_one(&mut self.numbers, tag)
    }

    pub fn bytes(&mut self, tag: Tag) -> Decoded<&'a [u8]> {
        Ok(take_one(&mut self.bytes, tag)?.unwrap_or_default())
    }

    pub fn list<T>(
        &mut self,
        tag: Tag,
        mut read: impl FnMut(&mut Self) -> Decoded<T>,
    ) -> Decoded<Vec<T>> {
        let items = self.bytes.extract_if(.., |field| field.0 == tag);
        items.map(|(_, item)| Self::read(item, &mut read)).collect()
    }
}

fn take_one<T>(fields: &mut Vec<(Tag, T)>, tag: Tag) -> Decoded<Option<T>> {
    let mut found = fields.extract_if(.., |field| field.0 == tag);
    let first = found.next().map(|field| field.1);
    ensure(found.next().is_none(), "a field is repeated").map(|()| first)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_field_is_refused_or_passed_over_as_its_tag_says() {
        for (tag, expected) in [(63, Err(Malformed::NEEDS_NEWER)), (64, Ok(7))] {
            let (mut with_number, mut with_bytes) =
                (FieldWriter::default(), FieldWriter::default());
            with_number.number(tag, 1);
            with_bytes.bytes(tag, b"later");
            for mut out in [with_number, with_bytes] {
                out.number(1, 7);
                assert_eq!(FieldReader::read(&out.0, |it| it.number(1, 8)), expected);
            }
        }
    }
}
