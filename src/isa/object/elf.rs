//! The container: named sections in a little-endian ELF64 file, followed by a CRC-32 of all of it.

use object::{
    Endianness, Object, ObjectSection, elf,
    read::elf::ElfFile64,
    write::elf::{FileHeader, SectionHeader, Writer},
};

use super::error::{Result, damaged};

const ALIGNMENT: u64 = 16;

/// Where every ELF header says which machine its code is for.
const MACHINE: std::ops::Range<usize> = 18..20;
const NO_MACHINE: [u8; 2] = [0, 0];
const NVIDIA_CUDA: [u8; 2] = [190, 0];

pub fn write(sections: &[(&str, &[u8])]) -> Vec<u8> {
    let mut bytes = Vec::new();
    write_sections(Writer::new(Endianness::Little, true, &mut bytes), sections).expect("a vector takes any write");
    let checksum = crc32fast::hash(&bytes);
    bytes.extend(checksum.to_le_bytes());
    bytes
}

fn write_sections<'a>(mut writer: Writer<'a>, sections: &[(&'a str, &[u8])]) -> object::write::Result<()> {
    writer.reserve_file_header();
    let mut offsets = Vec::new();
    for (name, data) in sections {
        writer.reserve_section_index();
        offsets.push((writer.add_section_name(name.as_bytes()), writer.reserve(data.len() as u64, ALIGNMENT)));
    }
    writer.reserve_shstrtab_section_index();
    writer.reserve_shstrtab()?;
    writer.reserve_section_headers();

    writer.write_file_header(&FileHeader { e_type: elf::ET_EXEC, e_machine: elf::EM_NONE, ..Default::default() })?;
    for ((_, data), (_, offset)) in sections.iter().zip(&offsets) {
        writer.pad_until(*offset);
        writer.write(data);
    }
    writer.write_shstrtab();
    writer.write_null_section_header();
    for ((_, data), (name, offset)) in sections.iter().zip(offsets) {
        writer.write_section_header(&SectionHeader {
            sh_name: writer.section_name_offset(Some(name)),
            sh_type: elf::SHT_PROGBITS,
            sh_offset: offset,
            sh_size: data.len() as u64,
            sh_addralign: ALIGNMENT,
            ..Default::default()
        });
    }
    writer.write_shstrtab_section_header();
    Ok(())
}

pub struct Sections<'a>(ElfFile64<'a, Endianness>);

impl<'a> Sections<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Self> {
        match bytes.get(MACHINE) {
            _ if !bytes.starts_with(&elf::ELFMAG) => return Err("is not a warpsim object".into()),
            Some(machine) if machine == NVIDIA_CUDA => {
                return Err("is a cubin, NVIDIA's own machine code; warpsim takes PTX, which `nvcc -ptx` writes".into());
            }
            Some(machine) if machine != NO_MACHINE => return Err("is an ELF file, but not a warpsim object".into()),
            _ => {}
        }
        match bytes.split_last_chunk() {
            Some((file, &checksum)) if crc32fast::hash(file) == u32::from_le_bytes(checksum) => {
                ElfFile64::parse(file).map(Self).map_err(damaged)
            }
            _ => Err(damaged("its checksum is wrong, so it was cut short or corrupted")),
        }
    }

    pub fn bytes(&self, name: &str) -> Result<&'a [u8]> {
        let section = self.0.section_by_name(name).ok_or_else(|| damaged(format!("it has no section `{name}`")))?;
        section.data().map_err(damaged)
    }

    pub fn text(&self, name: &str) -> Result<&'a str> {
        str::from_utf8(self.bytes(name)?).map_err(damaged)
    }
}
