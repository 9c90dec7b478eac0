//! Prints summaries, as a table or as JSON Lines.

use std::io::Write;

use anyhow::Result;
use serde_json::json;

use crate::child::Launcher;
use crate::contest::OURS;
use crate::row::Summary;

pub fn write_json(
    out: &mut impl Write,
    _: Launcher,
    workload: &str,
    summaries: &[Summary],
) -> Result<()> {
    for Summary { median, lowest, highest, runs } in summaries {
        let line = json!({
            "workload": format!("{workload}{}", median.suffix),
            "peer": median.peer,
            "ratio": median.ratio(),
            "lowest": lowest,
            "highest": highest,
            "runs": runs,
            "our_ms": median.ours.as_secs_f64() * 1000.0,
            "its_ms": median.theirs.as_secs_f64() * 1000.0,
            "input": median.input,
        });
        writeln!(out, "{line}")?;
    }
    Ok(())
}

pub fn write_headings(out: &mut impl Write) -> Result<()> {
    let headings =
        ["workload", "peer", "ratio", "range", "ours", "peer's", "our MiB", "its MiB", "input"];
    write_line(out, headings.map(String::from))
}

/// Also measures each side's memory, which takes one more run of it.
pub fn write_table(
    out: &mut impl Write,
    launcher: Launcher,
    workload: &str,
    summaries: &[Summary],
) -> Result<()> {
    let peak = |side, runs_alone| {
        let bytes = if runs_alone { launcher.peak_memory(workload, side)? } else { None };
        anyhow::Ok(bytes.map_or("-".into(), |bytes| (bytes >> 20).to_string()))
    };
    let our_peak = peak(OURS, summaries.iter().any(|summary| summary.median.runs_alone))?;
    for Summary { median, lowest, highest, runs } in summaries {
        let cells = [
            format!("{workload}{}", median.suffix),
            median.peer.clone(),
            ratio(median.ratio()),
            if *runs > 1 {
                format!("{} to {}", ratio(*lowest), ratio(*highest))
            } else {
                "-".into()
            },
            format!("{:.2?}", median.ours),
            format!("{:.2?}", median.theirs),
            our_peak.clone(),
            peak(&median.peer, median.runs_alone)?,
            median.input.clone().unwrap_or_default(),
        ];
        write_line(out, cells)?;
    }
    Ok(())
}

fn ratio(ratio: f64) -> String {
    let decimals = if ratio < 0.1 { 3 } else { 2 };
    format!("{ratio:.decimals$}")
}

fn write_line(out: &mut impl Write, cells: [String; 9]) -> Result<()> {
    let [workload, peer, ratio, range, ours, theirs, our_peak, their_peak, input] = cells;
    let times = format!("{ratio:>6} {range:>14} {ours:>10} {theirs:>10}");
    let line = format!("{workload:<34} {peer:<14} {times} {our_peak:>8} {their_peak:>8}  {input}");
    Ok(writeln!(out, "{}", line.trim_end())?)
}
