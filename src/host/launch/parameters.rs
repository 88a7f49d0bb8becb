//! What a kernel's parameters hold: by its C++ signature where its name is mangled, and else by how its code uses them.

use rustc_hash::FxHashMap;

use super::{
    element::Element,
    usage::{self, Root, RootUsage},
};
use crate::isa::{Kernel, Parameter, Program, Type, names};

#[derive(Clone, Debug, PartialEq)]
pub enum ParameterKind {
    /// To vectors of `width` elements.
    Pointer {
        element: Element,
        width: u64,
    },
    Scalar(Element),
    Struct(Vec<ParameterKind>),
}

/// One for each of the kernel's parameters.
pub fn infer_parameters(program: &Program, kernel: &Kernel) -> Vec<ParameterKind> {
    let inference = Inference { usages: usage::analyse(program, [kernel]), pointer_bytes: program.address_bits / 8 };
    let c_types = c_types(kernel);
    let infer = |(position, parameter): (usize, _)| match &c_types {
        Some(c_types) => inference.by_c_type(parameter, &c_types[position]),
        None => inference.by_usage(parameter),
    };
    kernel.parameters.iter().enumerate().map(infer).collect()
}

/// The type of a parameter that the kernel's C++ signature makes a float. PTX may declare it as untyped bits.
pub fn float_type(kernel: &Kernel, position: usize) -> Option<Element> {
    let (element, _) = c_element(&c_types(kernel)?[position])?;
    (element.is_float() && element.bytes() == kernel.parameters[position].bytes as usize).then_some(element)
}

fn c_types(kernel: &Kernel) -> Option<Vec<String>> {
    names::parameter_types(&kernel.name).filter(|types| types.len() == kernel.parameters.len())
}

struct Inference {
    usages: FxHashMap<Root, RootUsage>,
    pointer_bytes: u32,
}

impl Inference {
    fn usage(&self, offset: u32) -> RootUsage {
        self.usages.get(&Root::Parameter(offset)).copied().unwrap_or_default()
    }

    fn by_c_type(&self, parameter: &Parameter, c_type: &str) -> ParameterKind {
        if let Some(pointee) = c_type.strip_suffix(['*', '&']) {
            let used = self.usage(parameter.offset).pointee().unwrap_or(Element::F32);
            let (element, width) = c_element(pointee.trim_end()).unwrap_or((used, 1));
            return ParameterKind::Pointer { element, width };
        }
        match c_element(c_type) {
            Some((element, 1)) if element.bytes() == parameter.bytes as usize => ParameterKind::Scalar(element),
            Some((element, width @ 2..)) => ParameterKind::Struct(vec![ParameterKind::Scalar(element); width as usize]),
            _ => self.by_usage(parameter),
        }
    }

    fn by_usage(&self, parameter: &Parameter) -> ParameterKind {
        if parameter.bytes > parameter.ty.bytes().min(8) {
            return self.structure(parameter);
        }
        let usage = self.usage(parameter.offset);
        let may_point = parameter.bytes >= self.pointer_bytes && !parameter.ty.is_float();
        match usage.pointee() {
            Some(element) if may_point => ParameterKind::Pointer { element, width: 1 },
            None if may_point && usage.arithmetic.is_none() => {
                ParameterKind::Pointer { element: Element::F32, width: 1 }
            }
            _ => ParameterKind::Scalar(scalar(parameter.ty, usage)),
        }
    }

    /// The fields' types are lost, so it is taken to consist of pointers and words.
    fn structure(&self, parameter: &Parameter) -> ParameterKind {
        let mut fields = Vec::new();
        let mut offset = parameter.offset;
        let end = parameter.offset + parameter.bytes;
        while offset < end {
            let usage = self.usage(offset);
            let (field, bytes) = match usage.pointee() {
                Some(element) if end - offset >= self.pointer_bytes && offset.is_multiple_of(self.pointer_bytes) => {
                    (ParameterKind::Pointer { element, width: 1 }, self.pointer_bytes)
                }
                _ if parameter.bytes.is_multiple_of(4) => (ParameterKind::Scalar(scalar(Type::B32, usage)), 4),
                _ => (ParameterKind::Scalar(Element::U8), 1),
            };
            fields.push(field);
            offset += bytes;
        }
        ParameterKind::Struct(fields)
    }
}

fn scalar(declared: Type, usage: RootUsage) -> Element {
    let used = usage.arithmetic.filter(|used| used.bytes() == declared.bytes());
    let fits = |element: &Element| element.bytes() == declared.bytes() as usize;
    let known = [Some(declared), used].into_iter().flatten().filter_map(Element::of);
    known.chain([Element::U8, Element::U16, Element::U32]).find(fits).unwrap_or(Element::U64)
}

/// The element of a C or CUDA type, and how many of them it has.
fn c_element(c_type: &str) -> Option<(Element, u64)> {
    let name = c_type.strip_suffix(['2', '3', '4']).unwrap_or(c_type);
    let width = c_type[name.len()..].parse().unwrap_or(1);
    let element = match name {
        "float" => Element::F32,
        "double" => Element::F64,
        "__half" => Element::F16,
        "__nv_bfloat16" => Element::Bf16,
        "char" | "signed char" => Element::S8,
        "bool" | "unsigned char" | "uchar" => Element::U8,
        "short" => Element::S16,
        "unsigned short" | "ushort" => Element::U16,
        "int" => Element::S32,
        "unsigned" | "uint" => Element::U32,
        "long" | "long long" | "longlong" => Element::S64,
        "unsigned long" | "unsigned long long" | "ulong" | "ulonglong" => Element::U64,
        _ => return None,
    };
    Some((element, width))
}
