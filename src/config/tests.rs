use serde_json::json;

use super::environment::variable_name;
use super::*;
use crate::error::{Kind, Result};

const REQUIRED: [(&str, &str); 2] = [("core-url", "http://core"), ("worker-name", "w")];

fn resolve(set: &[(&str, &str)], environment: &[(&str, &str)]) -> Result<Config> {
    let mut settings = Overrides::default();
    for (key, value) in REQUIRED.iter().chain(set) {
        settings.set(key, value)?;
    }
    let (config, validity) = settings.resolve_in(environment.iter().copied().collect());
    validity.map(|()| config)
}

fn refusal(set: &[(&str, &str)], environment: &[(&str, &str)]) -> String {
    let error = resolve(set, environment).expect_err("it was accepted");
    assert_eq!(error.kind, Kind::Config);
    error.message
}

#[test]
fn set_beats_the_environment_which_beats_the_default() {
    let environment =
        [("SYNAPSYS_HOST", "env"), ("SYNAPSYS_FRAMEWORK", "env"), ("SYNAPSYS_FAIL_FAST", " ")];
    let config =
        resolve(&[("host", "set"), ("framework", "set"), ("framework", "")], &environment).unwrap();
    assert_eq!((&*config.host, &*config.framework, config.fail_fast), ("set", "env", false));
}

#[test]
fn values_are_read_as_people_type_them() {
    for (key, typed, meant) in [
        (
            " Core-URL ",
            " HTTPS://Core.Example.com/synapsys//\r\n",
            json!("https://core.example.com/synapsys"),
        ),
        ("heartbeat-interval", "2000MS", json!("2000ms")),
        ("heartbeat-interval", "1M", json!("60000ms")),
        ("request-timeout", "1.5 s", json!("1500ms")),
        ("shutdown-timeout", "0s", json!("0ms")),
        ("fail-fast", "Yes\n", json!(true)),
        ("capture-console", "OFF", json!(false)),
        ("log-level", "Warning", json!("warning")),
        ("log-level", "WARN", json!("warning")),
        ("output-share", " 5 ", json!(5)),
        ("log-target", "EVENTS", json!("events")),
    ] {
        assert_eq!(json!(resolve(&[(key, typed)], &[]).unwrap())[key.trim().to_lowercase()], meant);
    }
}

#[test]
fn routes_keep_the_path_prefix() {
    for (url, route) in [
        ("http://core", "http://core/api/health"),
        ("http://core/a/b/", "http://core/a/b/api/health"),
    ] {
        assert_eq!(CoreUrl::parse(url).unwrap().route("/api/health").as_str(), route);
    }
}

#[test]
fn a_bad_value_names_its_setting_and_is_never_repeated() {
    let long = "x".repeat(20_000);
    for (key, value) in [
        ("core-url", "localhost:8080"),
        ("core-url", "ftp://core"),
        ("core-url", "https://me:hunter2@core"),
        ("core-url", "https://core/?token=hunter2"),
        ("core-token", "Bearer hunter2"),
        ("core-token", "hunter2\r\nX-Other:1"),
        ("heartbeat-interval", "1500ms"),
        ("heartbeat-interval", "0s"),
        ("heartbeat-interval", "77"),
        ("connect-timeout", "-1s"),
        ("request-timeout", "0h"),
        ("shutdown-timeout", "99999999999999999999h"),
        ("enabled", "maybe"),
        ("log-level", "loud"),
        ("log-level", "off"),
        ("log-level", "none"),
        ("output-share", "5%"),
        ("output-share", "101"),
        ("output-share", "0.2"),
        ("log-target", "syslog"),
        ("worker-name", &long),
    ] {
        for message in
            [refusal(&[(key, value)], &[]), refusal(&[(key, "")], &[(&variable_name(key), value)])]
        {
            assert!(
                message.starts_with(key)
                    && !message.contains(value)
                    && !message.contains("hunter2"),
                "{message}"
            );
        }
    }
}

#[test]
fn a_mistyped_key_gets_a_suggestion() {
    for typed in ["core_url", "core-ulr", "coreUrl", "SYNAPSYS_CORE_URL"] {
        assert!(refusal(&[(typed, "x")], &[]).ends_with("did you mean core-url?"));
    }
    assert!(refusal(&[("colour", "x")], &[]).contains("resync-tokens"));
}

#[test]
fn a_token_in_the_place_of_a_key_is_not_repeated() {
    for (key, value) in
        [("hunter2", "core-token"), ("core-token=hunter2", ""), ("core-token: hunter2", "")]
    {
        assert!(!refusal(&[(key, value)], &[]).contains("hunter2"));
    }
}

#[test]
fn settings_that_depend_on_each_other_are_checked_together() {
    assert!(refusal(&[("core-url", "")], &[]).starts_with("core-url"));
    assert!(refusal(&[("worker-name", " ")], &[]).starts_with("worker-name"));
    assert!(refusal(&[("core-token", "a"), ("core-token-file", "b")], &[]).contains("both"));
    assert!(refusal(&[("client-cert-file", "a")], &[]).starts_with("client-key-file"));
    assert!(resolve(&[("core-url", ""), ("enabled", "no")], &[]).is_ok());
    assert!(
        resolve(&[("core-token-file", "b")], &[("SYNAPSYS_CORE_TOKEN", "a")])
            .unwrap()
            .core_token
            .is_none()
    );
}

#[test]
fn every_setting_but_the_token_is_public() {
    let config = resolve(&[("core-token", "hunter2")], &[]).unwrap();
    let public = json!(config);
    for setting in SETTINGS {
        assert_eq!(public.get(setting.key).is_none(), setting.kind == SettingKind::Secret);
    }
    assert_eq!(config.get("core-token"), Ok(None));
    assert!(!format!("{public} {config:?}").contains("hunter2"));
}

#[test]
fn each_row_reads_back_what_it_was_given_and_changes_no_other_setting() {
    let defaults = Config::default();
    for setting in SETTINGS.iter().filter(|setting| setting.kind != SettingKind::Secret) {
        let text = match (setting.key, setting.kind) {
            ("core-url", _) => "https://core/prefix",
            ("log-level", _) => "silent",
            ("log-target", _) => "events",
            (key, SettingKind::Boolean) if json!(defaults)[key] == true => "false",
            (_, SettingKind::Boolean) => "true",
            (_, SettingKind::Duration) => "7000ms",
            (_, SettingKind::Number) => "7",
            _ => "some-text",
        };
        let mut config = defaults.clone();
        (setting.assign)(&mut config, text).unwrap();
        assert_eq!(config.get(setting.key).unwrap().as_deref(), Some(text));
        assert_eq!(config.names_files(), setting.kind == SettingKind::Path);
        for other in SETTINGS.iter().filter(|other| other.key != setting.key) {
            assert_eq!(config.get(other.key), defaults.get(other.key));
        }
    }
}

#[test]
fn loopback_is_recognised() {
    let is_loopback = |host| CoreUrl::parse(&format!("http://{host}:1")).unwrap().is_loopback();
    assert!(
        ["LOCALHOST", "core.localhost.", "127.9.9.9", "[::1]", "[::ffff:127.0.0.1]"]
            .into_iter()
            .all(is_loopback)
    );
    assert!(!["localhost.example", "notlocalhost", "192.0.2.1"].into_iter().any(is_loopback));
}

#[test]
fn a_token_is_redacted_without_mangling_innocent_words() {
    let redact = |token, text| Token::parse(token).unwrap().redact(text);
    assert_eq!(redact("syn_5ecret", "Bearer%20syn_5ecret!"), "Bearer%20[redacted]!");
    assert_eq!(redact("t", "token t is wrong"), "token [redacted] is wrong");
}

#[test]
fn one_pair_of_quotes_around_a_variable_is_removed() {
    for (typed, meant) in [("\"a\"", "a"), (" ' a b '\r", "a b"), ("\"a'", "\"a'"), ("\"", "\"")] {
        let config = resolve(&[], &[("SYNAPSYS_HOST", typed)]).unwrap();
        assert_eq!((&*config.host, config.warnings.len()), (meant, 0));
    }
    let variables = [("SYNAPSYS_CORE_TOKEN", "'hunter2'"), ("SYNAPSYS_CA_FILE", "\"\"")];
    let config = resolve(&[], &variables).unwrap();
    assert_eq!((config.core_token.unwrap().reveal(), config.ca_file), ("hunter2", None));
}

#[test]
fn quotes_that_stay_are_named() {
    let config =
        resolve(&[("worker-name", "\"w\"")], &[("SYNAPSYS_CORE_TOKEN", "\"'hunter2'\"")]).unwrap();
    assert_eq!(config.worker_name.unwrap(), "\"w\"");
    let [name, token] = &config.warnings[..] else { panic!("{:?}", config.warnings) };
    assert!(name.starts_with("worker-name") && name.contains("quotes"));
    assert!(token.starts_with("core-token") && !token.contains("hunter2"));
    assert!(refusal(&[("core-url", "\"http://core\"")], &[]).contains("quotes"));
}

#[test]
fn a_variable_that_differs_only_in_its_underscores_is_the_setting() {
    for name in ["SYNAPSYS_CAPTURECONSOLE", "SYNAPSYS__CAPTURE_CONSOLE_", "SYNAPSYSCAPTURECONSOLE"]
    {
        let config = resolve(&[], &[(name, "false"), ("SYNAPSYS_CAPTURE_CONSOLE", "")]).unwrap();
        assert_eq!((config.capture_console, config.warnings.len()), (false, 0), "{name}");
    }
    let token = [("SYNAPSYS_CORETOKEN", "hunter2")];
    assert_eq!(resolve(&[], &token).unwrap().core_token.unwrap().reveal(), "hunter2");
    assert!(resolve(&[("core-token-file", "b")], &token).unwrap().core_token.is_none());
    assert!(refusal(&[], &[token[0], ("SYNAPSYS_CORETOKENFILE", "b")]).contains("both"));
}

#[test]
fn the_exact_name_of_a_variable_wins() {
    let config = resolve(&[], &[("SYNAPSYS_CAFILE", "a"), ("SYNAPSYS_CA_FILE", "b")]).unwrap();
    assert_eq!(config.ca_file.unwrap(), "b");
    assert_eq!(config.warnings, ["SYNAPSYS_CAFILE is ignored, since SYNAPSYS_CA_FILE is set"]);
}

#[test]
fn a_fixed_environment_keeps_each_spelling_and_admits_no_later_one() {
    let fixed = [("SYNAPSYS_CORETOKEN", "fixed")].into_iter().collect();
    let mut later: Environment = [("SYNAPSYSHOST", "later"), ("HOME", "/h")].into_iter().collect();
    later.replace_prefixed(&fixed);
    assert_eq!(later.setting("core-token"), Some(("SYNAPSYS_CORETOKEN", "fixed".as_ref())));
    assert_eq!((later.setting("host"), later.get("HOME")), (None, Some("/h".as_ref())));
}

#[test]
fn state_dir_is_turned_off_in_any_letter_case() {
    for typed in ["off", "OFF", " Off ", "'off'"] {
        let config = resolve(&[], &[("SYNAPSYS_STATE_DIR", typed)]).unwrap();
        assert!(matches!(config.state_dir_choice(), StateDirChoice::Off), "{typed}");
        assert_eq!((config.state_file("lock"), config.names_files()), (None, false));
    }
    let named = resolve(&[("state-dir", "./off")], &[]).unwrap();
    assert!(matches!(named.state_dir_choice(), StateDirChoice::Named(_)));
}

#[test]
fn a_variable_that_is_no_setting_is_named_unless_it_is_someone_elses() {
    let warnings = |name| resolve(&[], &[(name, "hunter2")]).unwrap().warnings;
    for (typed, meant) in [
        ("SYNAPSYS_CA_FIEL", "did you mean SYNAPSYS_CA_FILE?"),
        ("synapsys_core_token", "did you mean SYNAPSYS_CORE_TOKEN?"),
        ("SYNAPSYS_TOKEN", "did you mean SYNAPSYS_CORE_TOKEN?"),
        ("SYNAPSYS_TIMEOUT", "is ignored"),
    ] {
        let [warning] = &warnings(typed)[..] else { panic!("{typed} must draw one warning") };
        assert!(warning.starts_with(typed) && warning.ends_with(meant), "{warning}");
    }
    for name in ["SYNAPSYS_RUN_ID", "SYNAPSYS_CORE_SERVICE_HOST", "SYNAPSYS_PORT_80_TCP", "HOME"] {
        assert_eq!(warnings(name), [""; 0]);
    }
    assert!(refusal(&[("core-url", "")], &[("SYNAPSYS_URL", "x")]).contains("SYNAPSYS_URL"));
}

#[test]
fn a_worker_that_is_off_checks_nothing() {
    let placeholders = [("SYNAPSYS_CORE_URL", "changeme"), ("SYNAPSYS_REQUEST_TIMEOUT", "soon")];
    assert!(resolve(&[("enabled", "no"), ("core-url", "")], &placeholders).is_ok());
}
