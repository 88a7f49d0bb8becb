//! Copies: at an offset, at a stride, and with few threads.

use warpsim::{Error, Gpu};

use crate::{
    bench::{G80, GF100, GT200, buffers, fill, giga, per_trip, run, seconds},
    page::{Figure, Table},
};

const GUIDE: &str = "\
From NVIDIA's OpenCL Best Practices Guide (2011), partly read off its charts. Each thread copies one word, and bytes read
and written both count. The rate is the slope between two sizes of grid.";

const VOLKOV: &str = "\
From Volkov, \"Better Performance at Lower Occupancy\" (2010), who gives shares of the pin rate. Shared memory keeps all
but one block off each SM.";

fn copy(gpu: &Gpu, offset: u32, stride: u32) -> Result<f64, Error> {
    const THREADS: u32 = 256;
    let each_block = per_trip(512, |blocks| {
        let words = blocks * THREADS * stride + offset;
        let launch =
            format!("launch = [{{ grid = {blocks}, block = {THREADS}, args = ['from', 'to', {offset}, {stride}] }}]");
        Ok(seconds(&run(
            gpu,
            include_str!("kernels/copy.ptx"),
            &(buffers(&[("from", words), ("to", words)]) + &launch),
        )?))
    })?;
    Ok(giga(8 * THREADS, each_block))
}

fn copy_many(gpu: &Gpu, threads: u32, values: u32) -> Result<f64, Error> {
    let each =
        |line: fn(u32, u32) -> String| (0..values).map(|value| line(value, 16 * threads * value)).collect::<String>();
    let loads = each(|value, offset| format!("ld.global.v4.u32 value{value}, [at+{offset}];"));
    let stores = each(|value, offset| format!("st.global.v4.u32 [at+{offset}], value{value};"));
    let source = fill(
        include_str!("kernels/copy_many.ptx"),
        &[("VALUES", &values), ("THREADS", &threads), ("LOADS", &loads), ("STORES", &stores)],
    );
    let each_block = per_trip(300, |blocks| {
        let words = 4 * blocks * threads * values;
        let launch =
            format!("launch = [{{ grid = {blocks}, block = {threads}, shared_bytes = 32768, args = ['from', 'to'] }}]");
        Ok(seconds(&run(gpu, &source, &(buffers(&[("from", words), ("to", words)]) + &launch))?))
    })?;
    Ok(giga(32 * threads * values, each_block))
}

pub fn tables() -> Vec<Table> {
    let offset = |(words, published)| Figure::new(format!("offset {words}"), published, move |gpu| copy(gpu, words, 1));
    let stride = |(words, published)| Figure::new(format!("stride {words}"), published, move |gpu| copy(gpu, 0, words));
    let table = |name: &str, board, offsets: &[(u32, f64)], strides: &[(u32, f64)]| {
        let figures = offsets.iter().copied().map(offset).chain(strides.iter().copied().map(stride)).collect();
        Table { title: format!("Copies on the {name}"), method: GUIDE, board, unit: "GB/s", figures }
    };
    let few_threads = vec![
        Figure::new("8% occupancy, eight 16-byte loads a thread", 154.0, |gpu| copy_many(gpu, 128, 8)),
        Figure::new("4% occupancy, fourteen", 149.0, |gpu| copy_many(gpu, 64, 14)),
    ];
    // The widths and headers of both crossbars, and the depth of Fermi's DRAM queue, were adjusted to copies.
    let tables = [
        table("8800 GTX", G80, &[(0, 74.0), (1, 7.0), (8, 7.0)], &[(1, 61.0), (2, 7.5), (4, 7.5), (16, 7.5)]),
        table(
            "GTX 280",
            GT200,
            &[(0, 120.0), (1, 70.0), (8, 79.0), (16, 115.0)],
            &[(1, 112.0), (2, 60.0), (3, 37.0), (4, 28.0), (6, 18.0), (8, 13.0), (16, 7.0)],
        ),
        Table {
            title: "Copies on the GTX 480".into(),
            method: VOLKOV,
            board: GF100,
            unit: "GB/s",
            figures: few_threads,
        },
    ];
    tables.map(Table::fitted).into()
}
