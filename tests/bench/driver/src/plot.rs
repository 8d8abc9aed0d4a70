//! Draws the ratios as an SVG: a bar for the median, a whisker for the range and a mark for the target.

use crate::figures::Figure;
use crate::report::number;

const WIDTH: f64 = 760.0;
const LEFT: f64 = 270.0;
const RIGHT: f64 = 60.0;
const TOP: f64 = 56.0;
const ROW: f64 = 26.0;

pub fn render(figures: &[Figure]) -> String {
    let ratios: Vec<_> = figures.iter().filter(|figure| figure.is_ratio).collect();
    let quarters = ratios.iter().map(|it| (it.spread.most.max(it.target) * 4.0).ceil()).fold(4.0, f64::max);
    let x = |ratio: f64| (LEFT + ratio * 4.0 / quarters * (WIDTH - LEFT - RIGHT)).round();
    let bottom = TOP + ROW * ratios.len() as f64;

    let grid = (0..=quarters as u32).step_by((quarters / 10.0).ceil() as usize).map(|quarter| {
        let ratio = f64::from(quarter) / 4.0;
        let y = bottom + 16.0;
        let x = x(ratio);
        format!(r##"<path d="M{x} {TOP}V{bottom}" stroke="#ddd"/><text x="{x}" y="{y}" text-anchor="middle">{ratio}</text>"##)
    });
    let bars = ratios.iter().enumerate().map(|(row, Figure { name, spread, target, met, .. })| {
        let y = TOP + ROW * (row as f64 + 0.5);
        let [median, least, most, target] = [spread.median, spread.least, spread.most, *target].map(x);
        let colour = if *met { "#6aa9d8" } else { "#eb9a5a" };
        let value = number(spread.median);
        format!(
            r##"<text x="{LEFT}" y="{y}" dx="-8" dy="4" text-anchor="end">{name}</text>
<path d="M{LEFT} {y}H{median}" stroke="{colour}" stroke-width="16"/><path d="M{least} {y}H{most}" stroke="#222"/>
<path d="M{target} {y}m0 -11v22" stroke="#222" stroke-width="3"/>
<text x="{WIDTH}" y="{y}" dx="-12" dy="4" text-anchor="end">{value}</text>"##
        )
    });
    let height = bottom + 28.0;
    let shapes = grid.chain(bars).collect::<Vec<_>>().join("\n");
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" font-family="sans-serif" font-size="13" fill="#222">
<rect width="100%" height="100%" fill="#fff"/>
<text x="12" y="22" font-weight="bold">Bulkhead ÷ controller-runtime in one process, unless stated. Shorter is better.</text>
<text x="12" y="42">Bar: median, orange if it misses. Thin line: range over the rounds. Thick mark: target.</text>
{shapes}
</svg>
"##
    )
}
