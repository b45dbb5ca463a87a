//! Trends as CSV.

use pacegate_api::Trend;

pub const HEADER: &str = "scenario,preset,host,epoch,metric,position,commit,subject,run,repeat,value,budget,outcome,level,noise_low,noise_high,changed_from\n";

pub fn rows_of(trends: &[Trend]) -> csv::Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for (trend, point) in trends.iter().flat_map(|trend| trend.points.iter().map(move |point| (trend, point)))
    {
        let stretch = trend
            .stretches
            .iter()
            .find(|it| it.series_id == point.series_id && (it.first..=it.last).contains(&point.position));
        let change = stretch.filter(|it| it.first == point.position).and_then(|it| it.changed_from);
        writer.serialize((
            (&trend.scenario, &trend.preset, &trend.host, point.epoch, trend.metric, point.position),
            (
                &point.sha,
                as_text(&point.subject),
                point.run_id,
                point.repeat,
                point.value,
                point.budget,
                point.outcome,
            ),
            (stretch.map(|it| it.typical), stretch.map(|it| it.low), stretch.map(|it| it.high), change),
        ))?;
    }
    writer.into_inner().map_err(|error| error.into_error().into())
}

/// A spreadsheet would run a cell that begins like a formula.
fn as_text(cell: &str) -> String {
    let mark = if cell.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    format!("{mark}{cell}")
}
