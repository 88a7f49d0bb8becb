//! A list of frame offsets of any length, written and read in order, of which only a few nodes are ever in memory.
//!
//! It is a tree that grows from its leaves: a full node goes to the file, and its offset joins the node above.

use std::io::Write;

use serde::{Deserialize, Serialize};

use super::frames::{FrameReader, FrameWriter};
use crate::diagnostic::Result;

const NODE_LENGTH: usize = 256;

/// The nodes that are not in the file. The first holds offsets of the list itself, each later one those of nodes of
/// the level before it. The list starts under the last node and ends with the first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Index(Vec<Vec<u64>>);

impl Index {
    pub fn push(&mut self, mut offset: u64, frames: &mut FrameWriter<impl Write>) -> Result<()> {
        for node in &mut self.0 {
            node.push(offset);
            if node.len() < NODE_LENGTH {
                return Ok(());
            }
            offset = frames.write_value(node)?;
            node.clear();
        }
        self.0.push(vec![offset]);
        Ok(())
    }

    pub fn into_cursor(self) -> Cursor {
        Cursor(self.0.into_iter().map(Vec::into_iter).enumerate().collect())
    }
}

/// A stack of unread nodes, each with its level.
#[derive(Default)]
pub struct Cursor(Vec<(usize, std::vec::IntoIter<u64>)>);

impl Cursor {
    pub fn next(&mut self, frames: &mut FrameReader) -> Result<Option<u64>> {
        while let Some((level, node)) = self.0.last_mut() {
            match (*level, node.next()) {
                (_, None) => drop(self.0.pop()),
                (0, offset) => return Ok(offset),
                (level, Some(offset)) => {
                    let node: Vec<u64> = frames.read_value(offset)?;
                    if node.is_empty() {
                        return Err(frames.damaged("its index has an empty node"));
                    }
                    self.0.push((level - 1, node.into_iter()));
                }
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_back_a_list_of_three_levels_in_order() {
        let count = (NODE_LENGTH * NODE_LENGTH + 3 * NODE_LENGTH + 5) as u64;
        let mut index = Index::default();
        let mut frames = FrameWriter::new(Vec::new(), "index");
        (0..count).for_each(|offset| index.push(offset, &mut frames).unwrap());
        assert_eq!(index.0.iter().map(Vec::len).collect::<Vec<_>>(), [5, 3, 1]);

        let mut frames = FrameReader::new(Box::new(std::io::Cursor::new(frames.finish().unwrap())), "index").unwrap();
        let mut cursor = index.into_cursor();
        assert!(std::iter::from_fn(|| cursor.next(&mut frames).unwrap()).eq(0..count));
    }
}
