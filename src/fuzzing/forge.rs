//! Damaged files whose checksums are right, so that the decoders behind those checksums are reached.

/// An object with its last four bytes put right.
pub fn with_checksum(object: &[u8]) -> Vec<u8> {
    let body = &object[..object.len().saturating_sub(4)];
    [body, &crc32fast::hash(body).to_le_bytes()].concat()
}

/// Edits a trace that has three frames: its program, one page and its directory. The last two change.
///
/// An edit is four bytes: which frame and whether to insert, remove, add or set; a position; and a value.
pub fn edited_trace(trace: &[u8], edits: &[u8]) -> Vec<u8> {
    const MAGIC: usize = 8;
    const HEADER: usize = 12;
    let word = |at: usize| u32::from_le_bytes(bytemuck::pod_read_unaligned(&trace[at..][..4])) as usize;
    let after = |frame: usize| frame + HEADER + word(frame + 4);
    let page = after(MAGIC + 4);
    let mut frames = [page, after(page)]
        .map(|frame| zstd::decode_all(&trace[frame + HEADER..after(frame)]).expect("the trace is a good one"));
    for &[kind, low, high, value] in edits.as_chunks().0 {
        let frame = &mut frames[usize::from(kind >= 224)];
        let at = usize::from(u16::from_le_bytes([low, high])) % frame.len().max(1);
        match (kind % 4, frame.get_mut(at)) {
            (0, _) | (_, None) => frame.insert(at, value),
            (1, _) => drop(frame.remove(at)),
            (2, Some(byte)) => *byte = byte.wrapping_add(value),
            (_, Some(byte)) => *byte = value,
        }
    }
    let [page_frame, directory] = frames.map(|frame| sealed(&frame));
    let closing = ((page + page_frame.len()) as u64).to_le_bytes();
    [&trace[..page], &page_frame, &directory, &closing, &trace[..MAGIC]].concat()
}

fn sealed(frame: &[u8]) -> Vec<u8> {
    let stored = zstd::bulk::compress(frame, 1).expect("any bytes compress");
    let [stored_size, full_size] = [stored.len(), frame.len()].map(|size| (size as u32).to_le_bytes());
    let checked = [&stored_size[..], &full_size, &stored].concat();
    [&crc32fast::hash(&checked).to_le_bytes()[..], &checked].concat()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{fuzzing::RECORDED, isa::Program, trace::Trace};

    #[test]
    fn forgeries_get_past_the_checksums() {
        let open = |edits| Trace::read(std::io::Cursor::new(edited_trace(&RECORDED, edits)), "forged").unwrap();
        assert_eq!(open(&[255, 1, 0, b'x']).header.gpu, "xtx480");
        let mut object = open(&[]).program.to_object().unwrap();
        let name = object.windows(7).position(|bytes| bytes == b"counter").unwrap();
        object[name] = b'm';
        assert!(Program::from_object("forged", &with_checksum(&object)).unwrap().to_string().contains("mounter"));
    }
}
