//! Every instruction form, run through the assembler and the emulator on operands whose results an H100 gave.

use std::{fs::File, sync::LazyLock};

use serde::Deserialize;

use crate::support::{Scratch, root};

/// A few lines of PTX that read `%a0`, `%a1`, ... and write `%d0`, `%d1`, ...; a thread has one vector of operands.
#[derive(Deserialize)]
pub struct Form {
    pub name: String,
    family: String,
    body: String,
    pub inputs: Vec<Column>,
    pub outputs: Vec<Column>,
}

#[derive(Deserialize)]
pub struct Column {
    #[serde(rename = "type")]
    ty: String,
    pub bits: Vec<u64>,
}

pub static FORMS: LazyLock<Vec<Form>> = LazyLock::new(|| {
    let text = zstd::decode_all(File::open(root().join("tests/recordings/h100.jsonl.zst")).unwrap()).unwrap();
    serde_json::Deserializer::from_slice(&text).into_iter().map(Result::unwrap).collect()
});

impl Column {
    /// In a buffer, where a predicate is a byte.
    fn width(&self) -> usize {
        let (element, count) = self.ty.split_once('x').map_or((&*self.ty, 1), |(element, _)| (element, 2));
        count * element.trim_start_matches(['u', 's', 'b', 'f', 't']).parse().unwrap_or(8)
    }

    fn register_type(&self) -> String {
        let is_native =
            matches!(&*self.ty, "pred" | "f32" | "f64") || self.ty.starts_with(['u', 's']) && self.ty.len() == 3;
        if is_native { self.ty.clone() } else { format!("b{}", self.width()) }
    }

    /// As TOML has them, which is signed.
    fn values(&self) -> String {
        format!("values = {:?}", self.bits.iter().map(|&bits| bits as i64).collect::<Vec<_>>())
    }
}

impl Form {
    fn operands(&self) -> impl Iterator<Item = (String, &Column)> {
        let named = |prefix| move |(at, column)| (format!("{prefix}{at}"), column);
        self.inputs.iter().enumerate().map(named('a')).chain(self.outputs.iter().enumerate().map(named('d')))
    }

    /// The body may also use `%thread`, and its operands' addresses `%pa0`, `%pd0`, ...
    fn kernel(&self, number: usize) -> String {
        let mut before = String::new();
        let mut after = String::new();
        for (x, column) in self.operands() {
            let ty = column.register_type();
            let width = column.width();
            before += &format!(
                ".reg .{ty} %{x}; .reg .u64 %p{x}; ld.param.u64 %p{x}, [{x}]; cvta.to.global.u64 %p{x}, %p{x}; \
                 mad.wide.u32 %p{x}, %thread, {}, %p{x};\n",
                width / 8
            );
            match (x.starts_with('a'), ty == "pred") {
                (true, true) => before += &format!("ld.global.u8 %flag, [%p{x}]; setp.ne.u16 %{x}, %flag, 0;\n"),
                (true, false) => before += &format!("ld.global.b{width} %{x}, [%p{x}];\n"),
                (false, true) => after += &format!("selp.u16 %flag, 1, 0, %{x}; st.global.u8 [%p{x}], %flag;\n"),
                (false, false) => after += &format!("st.global.b{width} [%p{x}], %{x};\n"),
            }
        }
        let parameters: Vec<_> = self.operands().map(|(x, _)| format!(".param .u64 {x}")).collect();
        format!(
            ".entry form{number}({}) {{\n.reg .u32 %thread; .reg .u16 %flag; mov.u32 %thread, %tid.x;\n\
             {before}{}\n{after}}}\n",
            parameters.join(", "),
            self.body
        )
    }

    /// Its part of a launch file.
    fn launch(&self, number: usize) -> String {
        let mut text = String::new();
        let mut arguments = Vec::new();
        let threads = self.inputs[0].bits.len();
        for (x, column) in self.operands() {
            let name = format!("{} {x}", self.name);
            let width = column.width();
            let values = column.values();
            text += &format!("[buffers.{name:?}]\ntype = 'u{width}'\n");
            text += &match x.starts_with('a') {
                true => format!("{values}\n"),
                false => format!("count = {threads}\nfill = 165\n[expect.{name:?}]\n{values}\n"),
            };
            arguments.push(name);
        }
        text + &format!("[[launch]]\nkernel = 'form{number}'\ngrid = 1\nblock = {threads}\nargs = {arguments:?}\n")
    }
}

fn matches_bit_for_bit(family: &str) {
    let forms = || FORMS.iter().filter(|form| form.family == family).enumerate();
    let kernels: String = forms().map(|(number, form)| form.kernel(number)).collect();
    let launches: String = forms().map(|(number, form)| form.launch(number)).collect();
    let scratch = Scratch::with(&[
        ("forms.ptx", &format!(".version 9.0\n.target sm_90\n.address_size 64\n{kernels}")),
        ("forms.toml", &format!("source = 'forms.ptx'\n{launches}")),
    ]);
    scratch.warpsim(&["emu", "forms.toml", "--jobs", "1"]).success();
}

macro_rules! families {
    ($($family:ident)*) => {
        $(
            #[test]
            fn $family() {
                matches_bit_for_bit(stringify!($family).trim_start_matches("r#"));
            }
        )*

        #[test]
        fn every_recorded_family_has_a_test() {
            let recorded: std::collections::BTreeSet<_> = FORMS.iter().map(|form| form.family.as_str()).collect();
            assert_eq!(recorded, [$(stringify!($family).trim_start_matches("r#")),*].into());
        }
    };
}

families! {
    integer carry bits f32 f64 half approximate compare convert r#move immediate warp atomic memory video matrix
    unspecified
}
