//! The service's settings. Each flag of a daemon is also a variable and a key of one file, in that order of rank.
//!
//! The flags are the one declaration of each setting, with its default, parser and help. A settings library would
//! need a second one for serde, and could not name the line of a mistake.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::error::ContextKind;
use clap::{Arg, ArgAction, Command, ValueHint, value_parser};
use pacegate_frames::text::excerpt;
use toml::{Spanned, Value};

use crate::output::progress;

pub(crate) const PREFIX: &str = "PACEGATE_SERVICE_";
/// Between them, the first two have every setting.
const COMMANDS: [&str; 6] = ["up", "agent", "server", "doctor", "backup", "restore"];
/// These say what to do once, and not how the service is set up.
const ONE_OFFS: [&str; 3] = ["enrol", "example", "replace"];
const SECRETS: [&str; 2] = ["database_url", "notify_url"];

/// The command line with its variables and `--config`.
pub(crate) fn with_settings(cli: Command) -> Command {
    let config = Arg::new("config")
        .long("config")
        .value_name("FILE")
        .env(format!("{PREFIX}CONFIG"))
        .value_parser(value_parser!(PathBuf))
        .help("A TOML file whose keys are these flags");
    let with_variable = |arg: Arg| match key_of(&arg).filter(|_| arg.get_env().is_none()) {
        Some(key) => arg.env(format!("{PREFIX}{}", key.to_uppercase())).hide_env_values(true),
        None => arg,
    };
    for_each_command(cli, |command| command.mut_args(with_variable).arg(config.clone()))
}

/// Makes the values of the file that `--config` names the defaults.
pub(crate) fn with_file(cli: Command) -> Result<Command> {
    let rough = cli.clone().ignore_errors(true).try_get_matches().ok();
    let chosen =
        rough.as_ref().and_then(|rough| rough.subcommand()).filter(|(name, _)| COMMANDS.contains(name));
    let Some(file) = chosen.and_then(|(_, flags)| flags.get_one::<PathBuf>("config")) else { return Ok(cli) };
    let values = read(file, &known_to(&cli))?;
    if let Some((key, _)) =
        values.iter().find(|(key, _)| SECRETS.contains(&key.as_str()) && is_open_to_all(file))
    {
        progress(&format!(
            "warning: any user can read `{key}` in {0}; run `chmod o-rwx {0}`",
            file.display()
        ));
    }
    let with_default = |arg: Arg| match values.iter().find(|(key, _)| Some(key) == key_of(&arg).as_ref()) {
        Some((_, words)) => {
            let may_be_secret = arg.get_action().takes_values();
            arg.default_values(words).hide_default_value(may_be_secret).required(false)
        }
        None => arg,
    };
    Ok(for_each_command(cli, |command| command.mut_args(with_default)))
}

/// A secret that is given in place or as a file, such as systemd's credentials and Compose's secrets are.
pub(crate) fn secret(what: &str, given: Option<&str>, file: Option<&Path>) -> Result<Option<String>> {
    let given = given.map(str::trim).filter(|text| !text.is_empty());
    let Some(file) = file else { return Ok(given.map(String::from)) };
    ensure!(given.is_none(), "{what} is given both in place and as the file {}; keep one", file.display());
    let text = std::fs::read_to_string(file)
        .with_context(|| format!("cannot read {what} from {}", file.display()))?;
    ensure!(!text.trim().is_empty(), "{} should hold {what}, and is empty", file.display());
    Ok(Some(text.trim().to_owned()))
}

pub(crate) fn is_open_to_all(file: &Path) -> bool {
    let allows = |path: &Path, bit| path.metadata().is_ok_and(|found| found.mode() & bit != 0);
    file.canonicalize().is_ok_and(|file| {
        allows(&file, 0o004) && file.ancestors().skip(1).all(|folder| allows(folder, 0o001))
    })
}

fn for_each_command(cli: Command, change: impl Fn(Command) -> Command) -> Command {
    cli.mut_subcommands(
        |command| if COMMANDS.contains(&command.get_name()) { change(command) } else { command },
    )
}

fn key_of(arg: &Arg) -> Option<String> {
    let flag =
        arg.get_long().filter(|flag| !arg.is_hide_set() && !ONE_OFFS.contains(flag) && *flag != "config");
    flag.map(|flag| flag.replace('-', "_"))
}

/// A command that has each setting once, for checking values one at a time.
fn known_to(cli: &Command) -> Command {
    let daemons = COMMANDS[..2].iter().filter_map(|name| cli.find_subcommand(name));
    daemons.flat_map(Command::get_arguments).fold(Command::new("settings"), |known, arg| {
        let is_new = key_of(arg).is_some() && known.get_arguments().all(|it| it.get_long() != arg.get_long());
        if is_new { known.arg(arg.clone().env(None).required(false)) } else { known }
    })
}

/// No message quotes the file, which may hold secrets.
fn read(file: &Path, known: &Command) -> Result<Vec<(String, Vec<String>)>> {
    let text = pacegate_local::config::read_small(file, format!("cannot read {}", file.display()))?;
    let at = |offset: usize, problem: &str| {
        let line = text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
        anyhow!("{}, line {line}: {problem}", file.display())
    };
    let table: std::collections::BTreeMap<Spanned<String>, Value> = toml::from_str(&text)
        .map_err(|error| at(error.span().map_or(0, |span| span.start), error.message()))?;
    let mut entries: Vec<_> = table.into_iter().collect();
    entries.sort_by_key(|(key, _)| key.span().start);
    let mut values: Vec<(String, Vec<String>)> = Vec::new();
    for (key, value) in entries {
        let setting = checked(key.get_ref(), &value, known, file.parent().unwrap_or(Path::new("")));
        let setting = setting.map_err(|problem| at(key.span().start, &problem.to_string()))?;
        if values.iter().any(|(earlier, _)| *earlier == setting.0) {
            return Err(at(key.span().start, &format!("`{}` is set twice", setting.0)));
        }
        values.push(setting);
    }
    Ok(values)
}

/// The key as we spell it, and the words that its flag would be given.
fn checked(written: &str, value: &Value, known: &Command, folder: &Path) -> Result<(String, Vec<String>)> {
    let (flag, shown) = (written.to_lowercase().replace('_', "-"), excerpt(written, 60));
    ensure!(!value.is_table(), "`{shown}` is a table, and this file has none; put its keys at the top");
    let try_out = |word: String| known.clone().try_get_matches_from(["settings".to_owned(), word]);
    let is_meant = |arg: &&Arg| {
        arg.get_long() == Some(&flag) || (takes_many(arg) && arg.get_long() == flag.strip_suffix('s'))
    };
    let Some(arg) = known.get_arguments().find(is_meant) else {
        let similar = try_out(format!("--{flag}"))
            .err()
            .and_then(|error| Some(error.get(ContextKind::SuggestedArg)?.to_string()));
        let hint = similar
            .map(|flag| format!("; did you mean `{}`?", flag.trim_start_matches('-').replace('-', "_")));
        bail!("there is no setting `{shown}`{}", hint.unwrap_or_default());
    };
    let items = match value {
        Value::Array(items) if takes_many(arg) => items.as_slice(),
        single => std::slice::from_ref(single),
    };
    let is_switch = matches!(arg.get_action(), ArgAction::SetTrue);
    let mut words = Vec::new();
    for item in items {
        let word = match (item, is_switch) {
            (Value::Boolean(is_on), true) => is_on.to_string(),
            (_, true) => bail!("`{shown}` is true or false, without quotes"),
            (Value::String(path), _) if names_a_file(arg, path) => folder.join(path).display().to_string(),
            (Value::String(text), _) => text.clone(),
            (Value::Integer(number), _) => number.to_string(),
            _ => bail!("`{shown}` takes text in quotes, or a whole number"),
        };
        if !is_switch && let Err(error) = try_out(format!("--{}={word}", arg.get_long().unwrap_or_default()))
        {
            let choices =
                || error.get(ContextKind::ValidValue).map(|choices| format!("choose from {choices}"));
            let why = std::error::Error::source(&error).map(ToString::to_string).or_else(choices);
            bail!("`{shown}` cannot be {item}: {}", why.unwrap_or_else(|| error.kind().to_string()));
        }
        words.push(word);
    }
    Ok((key_of(arg).unwrap_or_default(), words))
}

fn takes_many(arg: &Arg) -> bool {
    matches!(arg.get_action(), ArgAction::Append)
}

/// Such a value starts from the file's own folder, since a service's working folder is anyone's guess.
fn names_a_file(arg: &Arg, value: &str) -> bool {
    let is_profile_file =
        arg.get_long() == Some("profile") && value.parse::<pacegate_hardware::profile::Profile>().is_err();
    !value.is_empty() && (arg.get_value_hint() == ValueHint::AnyPath || is_profile_file)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    const SAMPLE: &str = include_str!("../../../../deploy/service.toml");

    fn known() -> Command {
        known_to(&with_settings(crate::Cli::command()))
    }

    fn settings(text: &str) -> Result<Vec<(String, Vec<String>)>, String> {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("service.toml");
        std::fs::write(&file, text).unwrap();
        let unplaced = |text: &str| text.replace(folder.path().to_str().unwrap(), "DIR");
        let values = read(&file, &known()).map_err(|error| unplaced(&error.to_string()))?;
        Ok(values
            .into_iter()
            .map(|(key, words)| (key, words.iter().map(|word| unplaced(word)).collect()))
            .collect())
    }

    #[test]
    fn the_sample_shows_every_setting_with_its_true_default() {
        let shown: String = SAMPLE
            .lines()
            .filter(|line| !line.starts_with("# ") && line.len() > 1)
            .map(|line| format!("{}\n", &line[1..]))
            .collect();
        let shown = settings(&shown).unwrap();
        for arg in known().get_arguments() {
            let (key, words) = shown
                .iter()
                .find(|(key, _)| Some(key) == key_of(arg).as_ref())
                .unwrap_or_else(|| panic!("{}", arg.get_id()));
            if let ([default], false) = (arg.get_default_values(), key == "data") {
                assert_eq!(words[0].as_str(), default.to_str().unwrap(), "{key}");
            }
        }
        assert_eq!(settings(SAMPLE), Ok(Vec::new()));
    }

    #[test]
    fn a_file_as_people_type_it_means_the_same() {
        let clean = settings("public_read = true\nlabel = ['a']\nrate_limit = 5\ndata = 'lab'\n").unwrap();
        assert_eq!(clean[3], ("data".to_owned(), vec!["DIR/lab".to_owned()]));
        let typed = "\u{feff}# Ours\r\n\r\nPublic-Read = true\r\nlabels = \"a\"\r\nRATE_LIMIT = \"5\"\r\ndata = \"lab\" # here\r\n";
        assert_eq!(settings(typed).unwrap(), clean);
    }

    #[test]
    fn a_mistake_is_reported_with_its_line() {
        for (line, problem) in [
            ("lisen = '127.0.0.1:1'", "there is no setting `lisen`; did you mean `listen`?"),
            ("enrol = 'pg_x'", "there is no setting `enrol`"),
            ("host_timeout = '1s'", "`host_timeout` cannot be \"1s\": expected 3s to 24h"),
            ("host_timeout = 60", "time unit needed"),
            ("listen = 7260", "`listen` cannot be 7260: expected an address and a port"),
            ("log_format = 'xml'", "choose from text, json"),
            ("public_read = 'no'", "`public_read` is true or false"),
            ("listen = ['a:1']", "takes text in quotes"),
            ("[server]", "`server` is a table"),
            ("Strict = false", "`strict` is set twice"),
            ("database_url = postgres://me:hunter2@db/lab", "must be quoted"),
        ] {
            let message = settings(&format!("strict = true\n\n{line}\n")).unwrap_err();
            assert!(message.starts_with("DIR/service.toml, line 3: "), "{message}");
            assert!(message.contains(problem) && !message.contains("hunter2"), "{message}");
        }
    }
}
