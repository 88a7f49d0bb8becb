//! A description written out whole, as a file that loads.

use super::{Class, Gpu, KeyInfo, KeyOrigin, layers::FORMAT};

/// Where comments start, unless the key and its value are longer.
const COMMENT_COLUMN: usize = 44;

impl Gpu {
    /// Every key with its origin, unit and meaning, after the figures that follow from them.
    pub(crate) fn to_toml(&self) -> String {
        let mut lines = vec!["# Derived from the keys below:".to_owned()];
        lines.extend(self.derived().into_iter().map(|(what, figure)| format!("#   {what:24}{figure}")));
        lines.push(format!("format = {FORMAT}"));
        let mut section = "";
        for entry in &self.entries {
            let (table, key) = entry.key.rsplit_once('.').expect("every key is in a section");
            if std::mem::replace(&mut section, table) != table {
                lines.push(format!("\n[{table}]"));
            }
            lines.push(entry.line(key));
        }
        lines.join("\n") + "\n"
    }

    fn derived(&self) -> Vec<(&'static str, String)> {
        let flops = |class| match self.micro_ops(class).emulated {
            true => "none".into(),
            false => format!("{:.1} Gflop/s", self.peak_flops(class) / 1e9),
        };
        let latency = |exists: bool, cycles: u32| if exists { format!("about {cycles} cycles") } else { "none".into() };
        vec![
            ("peak f32", flops(Class::Float)),
            ("peak f64", flops(Class::Double)),
            ("peak DRAM bandwidth", format!("{:.1} GB/s", self.peak_dram_bytes_per_second() / 1e9)),
            ("peak IPC of an SM", format!("{:.2}", self.peak_ipc())),
            ("resident threads", (self.sm.count * self.sm.warps * self.sm.warp_width).to_string()),
            ("idle load from L1", latency(self.l1.cache.bytes > 0, self.l1.latency)),
            ("idle load from L2", latency(self.l2.cache.bytes > 0, self.l2_latency())),
            ("idle load from DRAM", latency(true, self.dram_latency())),
        ]
    }
}

impl KeyInfo {
    fn line(&self, key: &str) -> String {
        let setting = match self.origin {
            KeyOrigin::Given => format!("{key} = {}", self.value),
            origin => format!("{key}.{} = {}", origin.name(), self.value),
        };
        let unit = if self.unit.is_empty() { String::new() } else { format!("[{}] ", self.unit) };
        format!("{setting:COMMENT_COLUMN$} # {unit}{}", self.meaning)
    }
}
