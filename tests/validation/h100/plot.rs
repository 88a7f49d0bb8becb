//! Simulated against measured cycles.

use plotters::prelude::*;

use crate::{Result, Set};

const COLOURS: [RGBColor; 3] = [RGBColor(0, 114, 178), RGBColor(150, 150, 150), RGBColor(213, 94, 0)];
const FONT: (&str, u32) = ("sans-serif", 16);
const ENDS: [f64; 2] = [3e3, 3e5];
const TICKS: [f64; 6] = [5e3, 1e4, 2e4, 5e4, 1e5, 2e5];

pub fn svg(sets: &[Set]) -> Result<String> {
    let mut svg = String::new();
    draw(&mut svg, sets)?;
    Ok(svg)
}

fn draw(svg: &mut String, sets: &[Set]) -> Result<()> {
    let area = SVGBackend::with_string(svg, (700, 660)).into_drawing_area();
    area.fill(&WHITE)?;
    let axis = || (ENDS[0]..ENDS[1]).log_scale().with_key_points(TICKS.to_vec());
    let mut chart = ChartBuilder::on(&area);
    let mut chart = chart.margin(20).x_label_area_size(50).y_label_area_size(70).build_cartesian_2d(axis(), axis())?;
    let thousands = |cycles: &f64| format!("{}", cycles / 1e3);
    let mut mesh = chart.configure_mesh();
    mesh.x_desc("measured on an H100, thousands of cycles").y_desc("simulated, thousands of cycles");
    mesh.x_label_formatter(&thousands).y_label_formatter(&thousands).label_style(FONT);
    mesh.bold_line_style(BLACK.mix(0.08)).draw()?;
    let band = [
        (ENDS[0], ENDS[0]),
        (ENDS[0], ENDS[0] * 1.15),
        (ENDS[1] / 1.15, ENDS[1]),
        (ENDS[1], ENDS[1]),
        (ENDS[1], ENDS[1] * 0.85),
        (ENDS[0] / 0.85, ENDS[0]),
    ];
    let shade = BLACK.mix(0.08).filled();
    let band = chart.draw_series([Polygon::new(band, shade)])?;
    band.label("within 15%").legend(move |(x, y)| Rectangle::new([(x, y - 5), (x + 10, y + 5)], shade));
    chart.draw_series(LineSeries::new(ENDS.map(|end| (end, end)), BLACK.mix(0.5)))?;
    for (set, colour) in sets.iter().zip(COLOURS) {
        let style = colour.mix(0.85).filled();
        let points = set.kernels.iter().map(|it| Circle::new((it.measured.cycles, it.simulated.cycles), 4, style));
        chart.draw_series(points)?.label(&set.title).legend(move |(x, y)| Circle::new((x + 5, y), 4, style));
    }
    chart.configure_series_labels().position(SeriesLabelPosition::UpperLeft).label_font(FONT).draw()?;
    Ok(area.present()?)
}
