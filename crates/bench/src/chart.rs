//! A pair of bars for each kind of work, each pair scaled to its faster server.

use crate::load::append;

const COLOURS: [&str; 2] = ["#1a66c2", "#9aa3ad"];
const LEFT: usize = 190;
const LONGEST: f64 = 380.0;
const TOP: usize = 48;
const ROW: usize = 50;

pub fn draw(servers: [&str; 2], rows: &[(&str, [f64; 2])]) -> String {
    let height = TOP + ROW * rows.len();
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{height}" role="img" font-family="sans-serif" font-size="13" fill="#1f2328">
<rect width="100%" height="100%" fill="#fff"/>
<text x="12" y="26" font-size="15" font-weight="bold">Requests a second, on disk (each pair has its own scale)</text>
"##
    );
    for (row, (name, rates)) in rows.iter().enumerate() {
        let top = TOP + ROW * row;
        append(&mut svg, format_args!("<text x=\"12\" y=\"{}\">{name}</text>\n", top + 22));
        for (bar, rate) in rates.iter().enumerate() {
            let (y, width) = (top + 19 * bar, LONGEST * rate / rates[0].max(rates[1]));
            let (colour, server) = (COLOURS[bar], servers[bar]);
            let (label_x, label_y) = (LEFT as f64 + width + 6.0, y + 13);
            let shapes = format_args!(
                r#"<rect x="{LEFT}" y="{y}" width="{width:.1}" height="17" fill="{colour}"/>
<text x="{label_x:.0}" y="{label_y}">{server} {rate:.0}</text>
"#
            );
            append(&mut svg, shapes);
        }
    }
    svg + "</svg>\n"
}
