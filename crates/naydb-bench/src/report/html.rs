//! The report as one page. `maud` escapes every value; only our own SVG and CSS go in as they are.

use maud::{Markup, PreEscaped, html};
use plotters::style::RGBColor;

use super::Report;
use super::plot::{Chart, Mark, Shape};
use crate::table::Table;

pub(super) fn page(report: &Report) -> String {
    let page = html! {
        (PreEscaped(Report::HTML_START))
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "naydb read-path report" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { "naydb read-path report" }
                @if !report.advice().is_empty() { h2 { "Advice" } }
                @for advice in report.advice() {
                    p { strong { (advice.headline) } }
                    (rust_lines(&advice.rust))
                    (command_line(&advice.command))
                }
                @if let Some(table) = report.support() { (grid(&table)) }
                @for advice in report.advice() { p { (advice.grounds) } }
                @if !report.findings().is_empty() { h2 { "Findings" } }
                ul { @for finding in report.findings() { li { (finding) } } }
                @for note in report.notes() { p.note { (note) } }
                h2 { "Setup" }
                @if let Some(command) = &report.command { (command_line(command)) }
                dl { @for (name, value) in report.facts() { dt { (name) } dd { (value) } } }
                div.charts { @for chart in report.charts() { (figure(&chart)) } }
                h2 { "Figures" }
                @for table in report.tables() { (grid(&table)) }
            }
        }
    };
    page.into_string()
}

/// One call a line. A narrow page breaks a line only after an opening bracket.
fn rust_lines(calls: &str) -> Markup {
    let lines = calls.replace(").", ")\n.");
    html! { pre { @for part in lines.split_inclusive('(') { (part) wbr; } } }
}

/// A narrow page breaks it between its words or the items of a list, and never inside one.
fn command_line(command: &str) -> Markup {
    html! { pre.command { @for word in command.split_inclusive([' ', ',']) { span { (word) } } } }
}

fn figure(chart: &Chart) -> Markup {
    html! {
        figure {
            figcaption { (chart.title) }
            div role="img" aria-label=(chart.title) { (PreEscaped(&chart.svg)) }
            ul.legend {
                @for key in chart.legend.iter().filter(|key| !key.name.is_empty()) {
                    @let RGBColor(red, green, blue) = key.rgb();
                    li {
                        span.solid[key.mark == Mark::Solid].dashed[key.mark == Mark::Dashed]
                            style={ "color:rgb(" (red) "," (green) "," (blue) ")" } { (glyph(key.mark, key.shape)) }
                        (key.name)
                    }
                }
            }
            p.caption { (chart.caption) }
        }
    }
}

fn glyph(mark: Mark, shape: Shape) -> char {
    match (mark, shape) {
        (Mark::Dashed, _) => '\u{a0}',
        (_, Shape::Circle) => '●',
        (_, Shape::Triangle) => '▲',
        (_, Shape::Cross) => '×',
    }
}

fn grid(table: &Table) -> Markup {
    html! {
        h3 { (table.title) }
        div.scroll tabindex="0" {
            table {
                tr { @for column in &table.columns { th.numeric[column.numeric] { (column.heading) } } }
                @for line in 0..table.lines() {
                    tr { @for column in &table.columns { td.numeric[column.numeric] { (column.cells[line]) } } }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_command_may_break_after_the_commas_of_a_list() {
        let page = super::command_line("--filter ohbf,split-block").into_string();
        let spans = "<span>--filter </span><span>ohbf,</span><span>split-block</span>";
        assert!(page.contains(spans), "{page}");
    }
}
