//! What an agent says about its host.

use pacegate_api::agent::{CalibrationReport, HostReport, Identity};
use pacegate_api::{Host, HostId, TokenId};
use pacegate_frames::text::excerpt;
use pacegate_hardware::fingerprint::Fingerprint;
use pacegate_hardware::profile::Qualification;

use super::health::{ask_to_qualify, note_contact};
use crate::jobs::repeats;
use crate::{PgConnection, PgPool, Result, StoreError, events, execute, jsonb};

/// A host whose calibration failed tries again after this long.
const RETRY_HOURS: f64 = 5.0 / 60.0;
const MAX_LINES: usize = 100;

/// Enrols the host or brings it up to date, and opens an epoch if its fingerprint changed.
pub async fn report(db: &PgPool, token_id: TokenId, report: &HostReport) -> Result<Host> {
    let (name, host) = (&report.identity.name, &report.qualification);
    let failures = lines(&host.failures);
    let rules = jsonb(&host.rules);
    let mut tx = db.begin().await?;
    let before = sqlx::query!(
        r#"SELECT h.agent_key, h.failures, h.missing_tools, h.labels, h.offline, h.rules <> $2 AS has_new_rules,
                  t.revoked_at IS NOT NULL OR t.name = (SELECT name FROM tokens WHERE id = $3) AS "may_pass!"
           FROM hosts h JOIN tokens t ON t.id = h.token_id WHERE h.name = $1 FOR NO KEY UPDATE OF h"#,
        name,
        rules,
        token_id.0,
    )
    .fetch_optional(&mut *tx)
    .await?;
    if let Some(before) = before.as_ref().filter(|before| before.agent_key != report.identity.key)
        && !(before.offline && before.may_pass)
    {
        return Err(StoreError::Conflict(format!(
            "another agent is host `{name}`; pass another --name, or stop that agent and enrol this one under the name"
        )));
    }
    let missing_tools = lines(&report.missing_tools);
    let host_id = sqlx::query_scalar!(
        "INSERT INTO hosts (name, token_id, agent_key, agent_version, labels, profile, failures, fingerprint, rules, missing_tools, is_builder, moves_builds)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)
         ON CONFLICT (name) DO UPDATE SET token_id = $2, agent_key = $3, agent_version = $4, labels = $5, profile = $6,
             failures = $7, fingerprint = $8, rules = $9, missing_tools = $10, is_builder = $11, moves_builds = $12, probed_at = now()
         RETURNING id",
        name,
        token_id.0,
        report.identity.key,
        excerpt(&report.agent_version, 40),
        &report.labels,
        host.profile as _,
        &failures,
        jsonb(&host.fingerprint),
        rules,
        &missing_tools,
        report.is_builder,
        report.moves_builds,
    )
    .fetch_one(&mut *tx)
    .await?;
    note_contact(&mut tx, host_id).await?;

    let mut news = Vec::new();
    if let Some(change) = update_epoch(&mut tx, host_id, host).await? {
        ask_to_qualify(&mut tx, host_id, &change).await?;
        repeats::bridge_epochs(&mut tx, host_id).await?;
    } else if before.as_ref().is_some_and(|before| before.has_new_rules == Some(true)) {
        ask_to_qualify(&mut tx, host_id, "its profile's rules changed").await?;
    } else if before.as_ref().is_some_and(|before| before.agent_key != report.identity.key) {
        ask_to_qualify(&mut tx, host_id, "a new agent took over its name").await?;
    } else if before.is_none() {
        news.push("Enrolled".to_owned());
    }
    if before.as_ref().is_some_and(|before| before.labels != report.labels) {
        news.push(format!("Labels: {}", listed(&report.labels)));
    }
    let (failed_before, missing_before) =
        before.map(|it| (it.failures, it.missing_tools)).unwrap_or_default();
    // A load that moves from 1.52 to 1.48 is no news.
    let gist = |failures: &[String]| failures.concat().replace(|c: char| c.is_ascii_digit(), "");
    if gist(&failed_before) != gist(&failures) {
        news.push(if failures.is_empty() {
            "It keeps its profile's rules again".to_owned()
        } else {
            failures.join(". ")
        });
    }
    if missing_before != missing_tools {
        news.push(format!("Missing tools: {}", listed(&missing_tools)));
    }
    for line in news {
        events::on_host(&mut tx, host_id, &line).await?;
    }
    tx.commit().await?;
    super::named(db, name).await
}

/// Says what changed, if an epoch was opened after the first.
async fn update_epoch(
    db: &mut PgConnection,
    host_id: HostId,
    host: &Qualification,
) -> Result<Option<String>> {
    let current = sqlx::query!(
        "SELECT number, profile, fingerprint FROM epochs
         WHERE host_id = $1 ORDER BY number DESC LIMIT 1",
        host_id.0
    )
    .fetch_optional(&mut *db)
    .await?;
    let profile = host.profile;
    let (last_number, last_profile, earlier) = current
        .map_or((0, profile, Fingerprint::default()), |epoch| {
            (epoch.number, epoch.profile, epoch.fingerprint.0)
        });
    let mut changes = lines(&host.fingerprint.changes_since(&earlier));
    // An operator's profile can keep its name and change its base, which labels the epoch's results.
    if changes.is_empty() && last_profile != profile {
        changes.push(format!("base profile: {last_profile} → {profile}"));
    }
    let number = last_number + i32::from(last_number == 0 || !changes.is_empty());
    execute!(
        db,
        "INSERT INTO epochs (host_id, number, profile, fingerprint, changes) VALUES ($1, $2, $3, $4, $5)
         ON CONFLICT (host_id, number) DO UPDATE SET fingerprint = $4",
        host_id.0,
        number,
        profile as _,
        jsonb(&host.fingerprint.clone().filled_from(&earlier)),
        &changes,
    )?;
    Ok((!changes.is_empty()).then(|| format!("epoch {number} began ({})", changes.join("; "))))
}

/// Completes a qualification.
pub async fn record_calibration(db: &PgPool, token_id: TokenId, report: &CalibrationReport) -> Result<Host> {
    let failures = lines(&report.failures);
    let mut tx = db.begin().await?;
    let host = sqlx::query!(
        "UPDATE hosts SET recheck = NULL, calibration_failures = $4, calibrated_until = now() + interval '1 hour' *
             coalesce($5, least((rules ->> 'calibration_hours')::float8, 8760))
         WHERE name = $1 AND agent_key = $2 AND token_id = $3 RETURNING id, is_builder",
        report.identity.name,
        report.identity.key,
        token_id.0,
        &failures,
        (!failures.is_empty()).then_some(RETRY_HOURS),
    );
    let host = host.fetch_optional(&mut *tx).await?.ok_or_else(|| unknown_agent(&report.identity))?;
    let host_id = host.id;
    note_contact(&mut tx, host_id).await?;
    execute!(
        &mut *tx,
        "INSERT INTO calibrations (host_id, epoch, figures, failures)
         VALUES ($1, (SELECT max(number) FROM epochs WHERE host_id = $1), $2, $3)",
        host_id.0,
        report.figures.as_ref().map(jsonb),
        &failures,
    )?;
    let news = match &report.figures {
        _ if !failures.is_empty() => failures.join(". "),
        Some(figures) => {
            format!(
                "Calibrated: the smallest detectable regression is {:.1}%",
                figures.smallest_regression_percent
            )
        }
        None if host.is_builder => "Ready to build".to_owned(),
        None => "The calibration could not run, which its profile allows".to_owned(),
    };
    events::on_host(&mut tx, host_id, &news).await?;
    tx.commit().await?;
    super::named(db, &report.identity.name).await
}

pub(crate) fn unknown_agent(identity: &Identity) -> StoreError {
    StoreError::Conflict(format!("this agent has not reported as host `{}`", identity.name))
}

fn listed(names: &[String]) -> String {
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
}

fn lines(texts: &[String]) -> Vec<String> {
    texts.iter().take(MAX_LINES).map(|text| excerpt(text, 1000)).collect()
}
