//! Copies of a fixed size, which need no call to `memcpy`, and a buffer that is filled by them.

/// Bytes with initialised room after their end. A copy of a fixed size may run into that room, and
/// takes two instructions where one of the exact size is a call to `memcpy`.
#[derive(Default)]
pub(crate) struct Buffer {
    room: Vec<u8>,
    len: usize,
}

impl Buffer {
    /// The size of the one copy that serves for most keys.
    const STEP_BYTES: usize = 32;
    /// Enough for most keys and for short values, so that a scan allocates once.
    const FIRST_BYTES: usize = 256;

    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        &self.room[..self.len]
    }

    pub fn capacity(&self) -> usize {
        self.room.len()
    }

    /// All of the room, made at least `len` bytes long.
    #[inline(always)]
    pub fn room(&mut self, len: usize) -> &mut [u8] {
        if self.room.len() < len {
            self.grow(len);
        }
        &mut self.room
    }

    #[cold]
    fn grow(&mut self, len: usize) {
        self.room.resize((len + len / 4).max(Self::FIRST_BYTES), 0);
    }

    /// Takes the first `len` bytes of the room as its content.
    #[inline(always)]
    pub fn set_len(&mut self, len: usize) {
        self.len = len;
    }

    /// Keeps its first `kept` bytes, and puts the first `len` bytes of `source` after them.
    #[inline(always)]
    pub fn replace_from(&mut self, kept: usize, source: &[u8], len: usize) {
        let room = self.room.get_mut(kept..kept + Self::STEP_BYTES);
        match (room, source.first_chunk::<{ Self::STEP_BYTES }>()) {
            (Some(room), Some(step)) if len <= Self::STEP_BYTES => room.copy_from_slice(step),
            _ => self.room(kept + len)[kept..kept + len].copy_from_slice(&source[..len]),
        }
        self.len = kept + len;
    }

    #[inline]
    pub fn set(&mut self, bytes: &[u8]) {
        self.replace_from(0, bytes, bytes.len());
    }
}

/// Up to eight of `bytes` from `start`, and then zeroes. It is put together in a register.
#[inline(always)]
pub(crate) fn word_from(bytes: &[u8], start: usize) -> [u8; 8] {
    let rest = bytes.get(start..).unwrap_or_default();
    let word = match (rest.first_chunk(), bytes.last_chunk()) {
        (Some(&word), _) => u64::from_le_bytes(word),
        (None, Some(&last)) => u64::from_le_bytes(last) >> 8 >> (8 * (7 - rest.len())),
        (None, None) => rest
            .iter()
            .rfold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    word.to_le_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replacing_a_tail_gives_what_a_vector_would() {
        let (mut rng, mut buffer, mut plain) =
            (fastrand::Rng::with_seed(1), Buffer::default(), vec![]);
        for _ in 0..10_000 {
            let source: Vec<_> = (0..rng.usize(..80)).map(|_| rng.u8(..)).collect();
            let kept = plain.len() - rng.usize(..=plain.len().min(40));
            let len = rng.usize(..=source.len());
            buffer.replace_from(kept, &source, len);
            plain.splice(kept.., source[..len].iter().copied());
            assert_eq!(buffer.bytes(), plain);
        }
    }
}
