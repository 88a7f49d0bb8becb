//! From DWARF's entries to a [`DebugInfo`].

use std::{ops::Range, rc::Rc};

use gimli::{AttributeValue, DwAt, DwTag, Reader, Result, UnitOffset};

use super::{
    info::{DebugInfo, InlinedCall, LexicalBlock, LexicalBlockId, SourceVariable, VariableLocation},
    sections::DebugSections,
};
use crate::{
    isa::{Location, Type},
    tools::debug::types::{DataType, Member, StructId},
};

type Bytes<'a> = gimli::EndianSlice<'a, gimli::LittleEndian>;
type Entry<'a> = gimli::DebuggingInformationEntry<Bytes<'a>>;

/// A damaged type may refer to itself.
const MAX_TYPE_DEPTH: u32 = 64;
const EVERYWHERE: Range<u32> = 0..u32::MAX;

/// Empty if the PTX has no DWARF.
pub fn read(ptx: &str) -> Result<DebugInfo> {
    let sections = DebugSections::assemble(ptx);
    let dwarf = gimli::Dwarf::load(|id| Result::Ok(Bytes::new(sections.get(id.name()), gimli::LittleEndian)))?;
    let mut info = DebugInfo::default();
    if let Some(header) = dwarf.units().next()? {
        info.block_by_line = vec![None; sections.line_count + 1];
        let abbreviations = header.abbreviations(&dwarf.debug_abbrev)?;
        Unit { sections: &sections, dwarf, header, abbreviations }.read_into(&mut info)?;
    }
    Ok(info)
}

/// A module's one compilation unit. gimli's own `Unit` needs a line table, which only `ptxas` makes.
struct Unit<'a> {
    sections: &'a DebugSections<'a>,
    dwarf: gimli::Dwarf<Bytes<'a>>,
    header: gimli::UnitHeader<Bytes<'a>>,
    abbreviations: gimli::Abbreviations,
}

impl<'a> Unit<'a> {
    fn read_into(&self, info: &mut DebugInfo) -> Result<()> {
        // The entries around the current one, each with the block that holds its children.
        let mut ancestors: Vec<(UnitOffset, Option<LexicalBlockId>)> = Vec::new();
        let mut entries = self.header.entries(&self.abbreviations);
        while let Some(entry) = entries.next_dfs()? {
            ancestors.truncate(entry.depth().max(0) as usize);
            let (parent, mut block) = ancestors.last().copied().unwrap_or((UnitOffset(0), None));
            match entry.tag() {
                gimli::DW_TAG_subprogram => block = self.add_block(entry, None, info),
                gimli::DW_TAG_lexical_block | gimli::DW_TAG_inlined_subroutine => {
                    block = self.add_block(entry, block, info).or(block);
                }
                gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter => self.add_variable(entry, block, info)?,
                gimli::DW_TAG_member | gimli::DW_TAG_inheritance => {
                    info.members.entry(StructId(parent.0)).or_default().extend(self.member(entry)?);
                }
                gimli::DW_TAG_enumerator => info.enumerators.extend(self.enumerator(entry)),
                _ => {}
            }
            ancestors.push((entry.offset(), block));
        }
        Ok(())
    }

    /// None if it has no code.
    fn add_block(
        &self,
        entry: &Entry<'a>,
        parent: Option<LexicalBlockId>,
        info: &mut DebugInfo,
    ) -> Option<LexicalBlockId> {
        let AttributeValue::Addr(start) = entry.attr_value(gimli::DW_AT_low_pc)? else { return None };
        let AttributeValue::Addr(end) = entry.attr_value(gimli::DW_AT_high_pc)? else { return None };
        let id = LexicalBlockId(info.blocks.len());
        info.block_by_line.get_mut(start as usize..end as usize)?.fill(Some(id));
        let inlined_call = (entry.tag() == gimli::DW_TAG_inlined_subroutine).then(|| InlinedCall {
            function: self.name(&self.abstract_origin(entry)).unwrap_or_default(),
            site: Location {
                file: number(entry, gimli::DW_AT_call_file).unwrap_or(0) as u32,
                line: number(entry, gimli::DW_AT_call_line).unwrap_or(0) as u32,
                column: 0,
            },
            first_line: start as u32,
        });
        info.blocks.push(LexicalBlock { parent, inlined_call, variables: Vec::new() });
        Some(id)
    }

    fn add_variable(&self, entry: &Entry<'a>, block: Option<LexicalBlockId>, info: &mut DebugInfo) -> Result<()> {
        let declaration = self.abstract_origin(entry);
        let Some(name) = self.name(&declaration) else { return Ok(()) };
        info.is_full = true;
        let variable = SourceVariable {
            name,
            ty: self.type_of(&declaration, 0)?,
            is_parameter: entry.tag() == gimli::DW_TAG_formal_parameter,
            storage: self.storage_list(entry)?,
        };
        if !variable.is_parameter && matches!(variable.storage[..], [(_, VariableLocation::Symbol { .. })]) {
            info.statics.push(variable.clone());
        }
        if let Some(block) = block {
            info.blocks[block.0].variables.push(variable);
        }
        Ok(())
    }

    fn storage_list(&self, entry: &Entry<'a>) -> Result<Vec<(Range<u32>, VariableLocation)>> {
        let mut list = Vec::new();
        match entry.attr_value(gimli::DW_AT_location) {
            Some(AttributeValue::Exprloc(expression)) => {
                list.extend(self.storage(expression.0).map(|it| (EVERYWHERE, it)))
            }
            Some(AttributeValue::LocationListsRef(offset)) => {
                let locations = &self.dwarf.locations;
                let addresses = &self.dwarf.debug_addr;
                let mut entries =
                    locations.locations(offset, self.header.encoding(), 0, addresses, gimli::DebugAddrBase(0))?;
                while let Some(gimli::LocationListEntry { range, data }) = entries.next()? {
                    list.extend(self.storage(data.0).map(|it| (range.begin as u32..range.end as u32, it)));
                }
            }
            _ => list.extend(constant(entry).map(|value| (EVERYWHERE, VariableLocation::Constant(value as u64)))),
        }
        Ok(list)
    }

    /// The few expressions that compilers write for PTX. gimli cannot evaluate them, since a register's number is the
    /// letters of its name.
    fn storage(&self, mut expression: Bytes) -> Option<VariableLocation> {
        let storage = match gimli::DwOp(expression.read_u8().ok()?) {
            gimli::DW_OP_regx => {
                let letters = expression.read_uleb128().ok()?.to_be_bytes();
                VariableLocation::Register(str::from_utf8(&letters).ok()?.trim_start_matches('\0').to_owned())
            }
            gimli::DW_OP_addr => {
                let name = self.sections.symbol(expression.read_address(self.header.address_size()).ok()?)?;
                let offset = added_constant(&mut expression).unwrap_or(0);
                match name.starts_with("__local_depot") {
                    true => VariableLocation::Stack(offset),
                    false => VariableLocation::Symbol { name: name.to_owned(), offset },
                }
            }
            gimli::DW_OP_constu => VariableLocation::Constant(expression.read_uleb128().ok()?),
            gimli::DW_OP_consts => VariableLocation::Constant(expression.read_sleb128().ok()? as u64),
            _ => return None,
        };
        (expression.is_empty() || expression.slice() == [gimli::DW_OP_stack_value.0]).then_some(storage)
    }

    /// None for a static member, which has no offset, and for a bit field.
    fn member(&self, entry: &Entry<'a>) -> Result<Option<Member>> {
        let offset = match entry.attr_value(gimli::DW_AT_data_member_location) {
            _ if entry.has_attr(gimli::DW_AT_bit_size) => None,
            Some(AttributeValue::Exprloc(mut expression)) => added_constant(&mut expression.0),
            other => other.and_then(|value| value.udata_value()),
        };
        let Some(offset) = offset else { return Ok(None) };
        // nvcc makes a base class a member with a reserved name.
        let name = self.name(entry).filter(|name| !name.starts_with("__b_"));
        Ok(Some(Member { name, offset, ty: self.type_of(entry, 0)? }))
    }

    /// The type that an entry refers to.
    fn type_of(&self, user: &Entry<'a>, depth: u32) -> Result<DataType> {
        let Some(entry) = self.referred(user, gimli::DW_AT_type).filter(|_| depth < MAX_TYPE_DEPTH) else {
            return Ok(DataType::Void);
        };
        let inner = || self.type_of(&entry, depth + 1);
        let bytes = number(&entry, gimli::DW_AT_byte_size).unwrap_or(0);
        let address = if self.header.address_size() == 4 { Type::B32 } else { Type::B64 };
        Ok(match entry.tag() {
            gimli::DW_TAG_base_type => base_type(&entry, bytes),
            gimli::DW_TAG_pointer_type => DataType::Pointer { ty: address, pointee: Rc::new(inner()?) },
            gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type => {
                DataType::Reference { ty: address, pointee: Rc::new(inner()?) }
            }
            gimli::DW_TAG_array_type => {
                let dimensions = self.children(&entry, gimli::DW_TAG_subrange_type)?;
                let counts = dimensions.iter().take(MAX_TYPE_DEPTH as usize).map(element_count);
                counts.rev().fold(inner()?, DataType::array_of)
            }
            gimli::DW_TAG_enumeration_type => {
                let enumerators = self.children(&entry, gimli::DW_TAG_enumerator)?;
                let enumerators = enumerators.iter().filter_map(|entry| self.enumerator(entry)).collect();
                sized('s', bytes).map_or(DataType::Void, |ty| DataType::Enum { ty, enumerators })
            }
            gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type => {
                match self.name(&entry).as_deref() {
                    Some("__half") => DataType::Scalar(Type::F16),
                    Some("__nv_bfloat16") => DataType::Scalar(Type::Bf16),
                    _ => DataType::Struct { id: StructId(entry.offset().0), bytes },
                }
            }
            // A typedef, `const` and the like.
            _ => inner()?,
        })
    }

    fn enumerator(&self, entry: &Entry<'a>) -> Option<(String, i128)> {
        Some((self.name(entry)?, constant(entry)?))
    }

    fn children(&self, entry: &Entry<'a>, tag: DwTag) -> Result<Vec<Entry<'a>>> {
        let mut tree = self.header.entries_tree(&self.abbreviations, Some(entry.offset()))?;
        let mut nodes = tree.root()?.children();
        let mut children = Vec::new();
        while let Some(node) = nodes.next()? {
            children.push(node.entry().clone());
        }
        children.retain(|child| child.tag() == tag);
        Ok(children)
    }

    /// The entry with the name and the type: an inlined function's are written only once.
    fn abstract_origin(&self, entry: &Entry<'a>) -> Entry<'a> {
        self.referred(entry, gimli::DW_AT_abstract_origin).unwrap_or_else(|| entry.clone())
    }

    fn referred(&self, entry: &Entry<'a>, attribute: DwAt) -> Option<Entry<'a>> {
        let offset = match entry.attr_value(attribute)? {
            AttributeValue::UnitRef(offset) => offset,
            AttributeValue::DebugInfoRef(offset) => offset.to_unit_offset(&self.header)?,
            _ => return None,
        };
        self.header.entry(&self.abbreviations, offset).ok()
    }

    fn name(&self, entry: &Entry<'a>) -> Option<String> {
        let name = entry.attr(gimli::DW_AT_name)?.string_value(&self.dwarf.debug_str)?;
        Some(name.to_string_lossy().replace(char::is_control, "?"))
    }
}

fn number(entry: &Entry, attribute: DwAt) -> Option<u64> {
    entry.attr(attribute)?.udata_value()
}

fn constant(entry: &Entry) -> Option<i128> {
    let value = entry.attr(gimli::DW_AT_const_value)?;
    value.udata_value().map(i128::from).or(value.sdata_value().map(i128::from))
}

fn element_count(dimension: &Entry) -> u64 {
    let past_last = number(dimension, gimli::DW_AT_upper_bound).map(|last| last.saturating_add(1));
    number(dimension, gimli::DW_AT_count).or(past_last).unwrap_or(0)
}

/// Takes a `DW_OP_plus_uconst`, if that comes next.
fn added_constant(expression: &mut Bytes) -> Option<u64> {
    if expression.first() != Some(&gimli::DW_OP_plus_uconst.0) {
        return None;
    }
    expression.skip(1).ok()?;
    expression.read_uleb128().ok()
}

fn base_type(entry: &Entry, bytes: u64) -> DataType {
    let letter = match entry.attr_value(gimli::DW_AT_encoding) {
        Some(AttributeValue::Encoding(gimli::DW_ATE_boolean)) => {
            return DataType::Enum { ty: Type::U8, enumerators: [("false".into(), 0), ("true".into(), 1)].into() };
        }
        Some(AttributeValue::Encoding(gimli::DW_ATE_float)) => 'f',
        Some(AttributeValue::Encoding(gimli::DW_ATE_signed | gimli::DW_ATE_signed_char)) => 's',
        _ => 'u',
    };
    sized(letter, bytes).or(sized('b', bytes)).map_or(DataType::Void, DataType::Scalar)
}

fn sized(letter: char, bytes: u64) -> Option<Type> {
    Type::named(&format!("{letter}{}", bytes.checked_mul(8)?))
}
