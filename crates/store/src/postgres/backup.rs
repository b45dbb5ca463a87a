//! The whole database in one file, through Postgres's own programs. Servers can go on running.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use percent_encoding::percent_decode_str;
use url::Url;

use super::programs;
use crate::access::keys;
use crate::{Topic, connect, open, schema, wake};

const PREAMBLE_LINES: usize = 20;

/// Waits for all tables at once, since taking them one by one would deadlock with a running server. It
/// notes the ids in use, which agents and GitHub still know and so must not be given out again. The
/// schema itself stays, since on a managed database it is often another role's.
const CLEAR: &str = "
    DO $$ DECLARE tables text := (SELECT string_agg(format('public.%I', tablename), ', ') FROM pg_tables WHERE schemaname = 'public');
    BEGIN
        SET LOCAL lock_timeout = '500ms';
        FOR try IN 1..240 LOOP
            BEGIN EXECUTE 'LOCK TABLE ' || tables; RETURN;
            EXCEPTION WHEN lock_not_available OR deadlock_detected THEN NULL; END;
        END LOOP;
        RAISE 'the database stayed busy for two minutes; stop its servers and try again';
    END $$;
    SET LOCAL lock_timeout = 0;
    INSERT INTO used_ids SELECT format('public.%I', sequencename), last_value FROM pg_sequences WHERE schemaname = 'public';
    DO $$ DECLARE object text;
    BEGIN
        FOR object IN
            SELECT format('TABLE IF EXISTS public.%I', tablename) FROM pg_tables WHERE schemaname = 'public'
            UNION ALL SELECT format('VIEW IF EXISTS public.%I', viewname) FROM pg_views WHERE schemaname = 'public'
            UNION ALL SELECT format('SEQUENCE IF EXISTS public.%I', sequencename) FROM pg_sequences WHERE schemaname = 'public'
        LOOP EXECUTE format('DROP %s CASCADE', object); END LOOP;
        FOR object IN SELECT oid::regprocedure FROM pg_proc p
            WHERE pronamespace = 'public'::regnamespace AND NOT EXISTS (SELECT FROM pg_depend WHERE objid = p.oid AND deptype = 'e')
        LOOP EXECUTE format('DROP ROUTINE %s CASCADE', object); END LOOP;
    END $$;
";

struct Postgres {
    programs: PathBuf,
    /// Without its password, which anyone could read in the list of processes.
    url: Url,
    password: Option<String>,
    has_tables: bool,
    is_ours: bool,
}

/// One consistent moment of the database. The file appears only when it is whole, and only its owner can read it.
pub async fn save(url: &str, file: &Path) -> Result<()> {
    let postgres = Postgres::at(url).await?;
    ensure!(postgres.is_ours, "no pacegate has used this database");
    let folder = std::path::absolute(file)?.with_file_name("");
    let unfinished = tempfile::NamedTempFile::new_in(&folder)
        .with_context(|| format!("cannot write to {}", folder.display()))?;
    let mut dump = postgres.client("pg_dump");
    // Artifacts are compressed already.
    dump.args(["--format=custom", "--compress=1"]).stdout(unfinished.reopen()?);
    succeeded("pg_dump", dump.output()?)?;
    unfinished.as_file().sync_all()?;
    unfinished.persist_noclobber(file).with_context(|| format!("cannot write {}", file.display()))?;
    Ok(())
}

/// In one transaction, so a failure changes nothing. An older release's backup is then migrated. Returns the names
/// of the secrets in it, which need their key.
pub async fn restore(url: &str, backup: File, may_replace: bool) -> Result<Vec<String>> {
    let postgres = Postgres::at(url).await?;
    if postgres.has_tables {
        ensure!(
            postgres.is_ours,
            "this database holds another program's tables; pacegate needs one of its own"
        );
        ensure!(may_replace, "this database already holds a lab; --replace discards that");
    }
    let mut psql = postgres.client("psql");
    psql.args(["--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1"]);
    let mut psql = psql.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
    let mut script = psql.stdin.take().context("psql has no input")?;
    write!(
        script,
        "BEGIN; SET LOCAL client_min_messages = error; CREATE TEMPORARY TABLE used_ids (sequence text, id bigint);\n{}",
        if postgres.has_tables { CLEAR } else { "" }
    )?;
    let mut unpack = Command::new(postgres.programs.join("pg_restore"));
    unpack.args(["--file=-", "--no-owner", "--no-privileges"]).stdin(backup);
    let mut unpack = unpack.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    // This fails only if psql has gone, and that says why below.
    let was_passed_on =
        pass_on(unpack.stdout.take().context("pg_restore has no output")?, &mut script).is_ok();
    let unpacked = succeeded("pg_restore", unpack.wait_with_output()?);
    if was_passed_on && unpacked.is_ok() {
        writeln!(script, "{}", conclusion()).ok();
    }
    drop(script);
    let applied = succeeded("psql", psql.wait_with_output()?);
    if was_passed_on {
        unpacked.context("this is not a whole backup, or a newer Postgres made it")?;
    }
    applied?;
    let db = connect(url).await?;
    // No agent has called this database yet, and one from a new data folder must be able to take its host over.
    sqlx::raw_sql("UPDATE hosts SET offline = true").execute(&db).await?;
    // Lists and trends are quick only where an index can answer alone, which takes vacuumed rows.
    sqlx::raw_sql("VACUUM ANALYZE").execute(&db).await?;
    wake(&mut *db.acquire().await?, Topic::App).await?;
    let secrets = keys::stored(&db).await?;
    db.close().await;
    Ok(secrets.into_iter().map(|secret| secret.name).collect())
}

/// Programs from version 17 on begin with a setting that older servers refuse.
fn pass_on(statements: impl Read, script: &mut impl Write) -> io::Result<()> {
    let mut statements = BufReader::new(statements);
    for line in (&mut statements).split(b'\n').take(PREAMBLE_LINES) {
        let line = line?;
        if !line.starts_with(b"SET transaction_timeout") {
            script.write_all(&[&line[..], b"\n"].concat())?;
        }
    }
    io::copy(&mut statements, script).map(drop)
}

fn conclusion() -> String {
    format!(
        "DO $$ BEGIN
             IF to_regclass('public.verdicts') IS NULL THEN RAISE 'this is not a backup of pacegate'; END IF;
             IF (SELECT max(version) FROM public._sqlx_migrations) > {} THEN
                 RAISE 'a newer pacegate made this backup; restore it with that release';
             END IF;
         END $$;
         SELECT setval(to_regclass(sequence), greatest(id, pg_sequence_last_value(to_regclass(sequence)))) FROM pg_temp.used_ids;
         COMMIT;",
        schema::own_version()
    )
}

impl Postgres {
    async fn at(url: &str) -> Result<Self> {
        let db = open(url).await?;
        let facts = sqlx::query!(
            r#"SELECT current_setting('server_version_num')::integer / 10000 AS "major!",
                      EXISTS (SELECT FROM pg_tables WHERE schemaname = 'public') AS "has_tables!",
                      to_regclass('blob_chunks') IS NOT NULL AND to_regclass('verdicts') IS NOT NULL AS "is_ours!""#
        );
        let facts = facts.fetch_one(&db).await?;
        db.close().await;
        // Older programs refuse the server, and newer ones may write what it cannot read.
        let suitable =
            programs::installed("pg_dump").into_iter().find(|(major, _)| *major as i32 >= facts.major);
        let (_, programs) = suitable.with_context(|| {
            format!("the database is PostgreSQL {0}; install `postgresql-client-{0}`", facts.major)
        })?;
        let mut url = Url::parse(url)?;
        let mut password =
            url.password().map(|text| percent_decode_str(text).decode_utf8_lossy().into_owned());
        url.set_password(None).ok();
        if let Some(query) = url.query().map(str::to_owned) {
            password =
                url.query_pairs().find(|(key, _)| key == "password").map(|it| it.1.into_owned()).or(password);
            let rest: Vec<&str> = query.split('&').filter(|pair| !pair.starts_with("password=")).collect();
            url.set_query(Some(&rest.join("&")));
        }
        Ok(Self { programs, url, password, has_tables: facts.has_tables, is_ours: facts.is_ours })
    }

    fn client(&self, program: &str) -> Command {
        let mut command = Command::new(self.programs.join(program));
        command.arg("--no-password").arg(format!("--dbname={}", self.url));
        command.envs(self.password.iter().map(|password| ("PGPASSWORD", password)));
        command
    }
}

fn succeeded(program: &str, output: std::process::Output) -> Result<()> {
    // The first line only: the others can quote a row.
    let said = String::from_utf8_lossy(&output.stderr);
    let cause = said.lines().find(|line| line.to_lowercase().contains("error")).or(said.lines().next());
    ensure!(output.status.success(), "{program} failed: {}", cause.unwrap_or("it gave no reason"));
    Ok(())
}
