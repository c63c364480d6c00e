//! Benchmarks as one page, which has no script and loads nothing.

use tegula_ir::Location;

use super::markup::Markup;
use super::{Benchmark, Resources, roofline};
use crate::measure::units::time;
use crate::{Explanation, Limit};

const HEAD: &str = concat!(
    "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n",
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n",
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n",
    "<title>{}</title>\n<style>\n",
    include_str!("page.css"),
    "</style>\n<h1>{}</h1>\n",
);

pub(super) fn page(benchmarks: &[Benchmark]) -> String {
    let title = match benchmarks {
        [only] => only.explanation().call.clone(),
        _ => format!("{} launches", benchmarks.len()),
    };
    let mut page = Markup::default();
    page.push(HEAD, &[&title, &title]);
    let mut devices = Vec::from_iter(benchmarks.iter().map(|benchmark| &benchmark.explanation().device));
    devices.sort_unstable();
    devices.dedup();
    devices.iter().for_each(|device| page.push("<p class=\"quiet\">{}</p>\n", &[device]));

    page.push("<div class=\"overview\">\n", &[]);
    roofline::plot(&mut page, benchmarks);
    match benchmarks {
        [only] => facts(&mut page, only),
        _ => table(&mut page, benchmarks),
    }
    page.push("</div>\n", &[]);

    for (number, benchmark) in (1..).zip(benchmarks) {
        let explanation = benchmark.explanation();
        if benchmarks.len() > 1 {
            page.push("<h2 id=\"launch-{}\">{}. {}</h2>\n", &[&number, &number, &explanation.call]);
            facts(&mut page, benchmark);
        }
        page.push("<div class=\"beside\">\n", &[]);
        source(&mut page, explanation);
        code(&mut page, explanation);
        page.push("</div>\n", &[]);
    }
    page.push("</html>\n", &[]);
    page.finish()
}

fn percent(benchmark: &Benchmark) -> String {
    format!("{:.0}%", 100.0 * benchmark.share_of_ceiling())
}

fn table(page: &mut Markup, benchmarks: &[Benchmark]) {
    page.push("<table>\n<tr><th><th>Launch<th>Time<th>Of ceiling<th>Limit<th>Fallbacks\n", &[]);
    for (number, benchmark) in (1..).zip(benchmarks) {
        let explanation = benchmark.explanation();
        let limit = if benchmark.floor().limit() == Limit::Memory { "memory" } else { "arithmetic" };
        let (median, fallbacks) = (time(benchmark.seconds()), explanation.fallbacks().len());
        page.push(
            "<tr><td>{}<td><a href=\"#launch-{}\">{}</a><td>{}<td>{}<td>{}<td>{}\n",
            &[&number, &number, &explanation.call, &median, &percent(benchmark), &limit, &fallbacks],
        );
    }
    page.push("</table>\n", &[]);
}

fn facts(page: &mut Markup, benchmark: &Benchmark) {
    let (explanation, [bytes, operations]) = (benchmark.explanation(), benchmark.rates());
    page.push(
        "<dl>\n<dt>Reached<dd><b>{}</b> of the ceiling: {} and {}\n<dt>Time<dd>{}\n<dt>Floor<dd>{}\n<dt>Work<dd>{}\n",
        &[&percent(benchmark), &bytes, &operations, benchmark.timing(), benchmark.floor(), explanation.work()],
    );
    let heading = explanation.plan().lines().take_while(|line| !line.trim_start().starts_with("line "));
    page.push("<dt>Plan<dd>{}\n", &[&Vec::from_iter(heading).join("; ")]);
    explanation.resources.to_string().lines().enumerate().for_each(|(number, line)| {
        page.push(if number == 0 { "<dt>Resources<dd>{}\n" } else { "<dd>{}\n" }, &[&line]);
    });
    page.push("<dt>Slow fallbacks", &[]);
    for fallback in explanation.fallbacks() {
        page.push(
            "<dd class=\"slow\">Line {}: {}: {}\n",
            &[&fallback.line(), &fallback.what(), &fallback.cause()],
        );
    }
    page.push(if explanation.fallbacks().is_empty() { "<dd>none\n</dl>\n" } else { "</dl>\n" }, &[]);
}

/// Each line is followed by what the compiler chose for it.
fn source(page: &mut Markup, explanation: &Explanation) {
    page.push("<section>\n<h3>Source and plan</h3>\n<div class=\"pane\">\n", &[]);
    for (file, lines) in &explanation.source.0 {
        page.push("<div class=\"file\">{}</div>\n", &[file]);
        for (&number, text) in lines {
            if lines.range(..number).next_back().is_some_and(|(&earlier, _)| earlier + 1 < number) {
                page.push("<div class=\"line\"><i>⋮</i></div>\n", &[]);
            }
            let is_here = |location: &Location| location.file == *file && location.line == number;
            page.push(
                "<div class=\"line\"><i>{}</i><code>{}</code></div>\n",
                &[&number, &text.as_deref().unwrap_or("(this line's text is out of reach)")],
            );
            for remark in
                explanation.remarks.iter().filter(|remark| remark.location.as_ref().is_some_and(is_here))
            {
                page.push("<div class=\"note\">{}</div>\n", &[&remark.text]);
            }
            for fallback in
                explanation.fallbacks().iter().filter(|fallback| is_here(&fallback.found.location))
            {
                page.push(
                    "<div class=\"note slow\">Slow: {}: {}</div>\n",
                    &[&fallback.what(), &fallback.cause()],
                );
            }
        }
    }
    page.push("</div>\n</section>\n", &[]);
}

fn code(page: &mut Markup, explanation: &Explanation) {
    page.push("<section>\n<h3>Generated code</h3>\n", &[]);
    for (number, (title, text)) in explanation.code().into_iter().rev().enumerate() {
        let is_on_cpu = matches!(explanation.resources, Resources::Cpu { .. });
        let text = Vec::from_iter(text.lines().filter(|line| !(is_on_cpu && is_data(line)))).join("\n");
        page.push(if number == 0 { "<details open>" } else { "<details>" }, &[]);
        page.push("<summary>{}</summary><pre class=\"pane\">{}</pre></details>\n", &[&title, &text]);
    }
    page.push("</section>\n", &[]);
}

/// LLVM starts with pages of constants, which would push the instructions out of sight.
fn is_data(line: &str) -> bool {
    line.trim_start().starts_with('.') && !line.starts_with(".LBB")
}
