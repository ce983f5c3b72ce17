use super::proxy::{Route, route};
use crate::config::CoreUrl;

/// The way, and the warnings.
fn way(core: &str, variables: &[(&str, &str)]) -> (String, Vec<String>) {
    let (environment, mut warnings) = (variables.iter().copied().collect(), Vec::new());
    let way = match route(&CoreUrl::parse(core).unwrap(), &environment, |it| warnings.push(it)) {
        Route::Direct => "direct".into(),
        Route::Through(proxy) => proxy.to_string(),
        Route::Blocked(why) => why,
    };
    (way, warnings)
}

#[test]
fn no_proxy_is_read_as_people_write_it() {
    for (core, list, is_direct) in [
        ("http://core.corp.test", "*.corp.test", true),
        ("http://core.corp.test", "other, .CORP.test.", true),
        ("http://core.corp.test", "a b corp.test", true),
        ("http://core.corp.test", "rp.test,,", false),
        ("http://core.corp.test:81", "core.corp.test:81", true),
        ("http://core.corp.test", "*.corp.test:80", true),
        ("http://core.corp.test:81", "core.corp.test:8181,corp.test:80", false),
        ("http://192.0.2.1", "*", true),
        ("http://192.0.2.1", "192.0.2.0/24", true),
        ("http://192.0.2.1:81", "192.0.2.1:81", true),
        ("http://192.0.2.1", "0.2.1,198.51.100.0/24", false),
        ("http://[2001:db8::1]", "2001:db8:0::1", true),
        ("http://[2001:db8::1]:81", "[2001:db8::1]:81", true),
    ] {
        for exemptions in
            [[("NO_PROXY", list), ("no_proxy", "")], [("NO_PROXY", ""), ("no_proxy", list)]]
        {
            let variables = [&exemptions[..], &[("http_proxy", "proxy:3128")]].concat();
            assert_eq!(way(core, &variables).0 == "direct", is_direct, "{core} with {list}");
        }
    }
}

#[test]
fn the_variable_for_the_scheme_comes_before_the_one_for_all() {
    let variables = [("HTTPS_PROXY", "https://me:p%40ss@secure:1/"), ("all_proxy", "any:2")];
    assert_eq!(way("https://core", &variables).0, "the proxy https://secure:1 (HTTPS_PROXY)");
    assert_eq!(way("http://core", &variables).0, "the proxy http://any:2 (all_proxy)");
    assert_eq!(way("http://localhost", &variables).0, "direct");
    assert_eq!(way("http://core", &[("HTTP_PROXY", "p:1"), ("REQUEST_METHOD", "GET")]).0, "direct");
}

#[test]
fn a_proxy_that_cannot_be_used_is_named_without_its_password() {
    for (url, is_direct, words) in [
        ("socks5://me:hunter2@gate:1080", false, "SOCKS"),
        ("http://me:hunter#2@gate:3128", false, "%23"),
        ("http://me:12/hunter2@gate:3128", false, "%2F"),
        ("http://CORP\\me:hunter2@gate:3128", true, "%5C"),
        ("ftp://me:hunter2@gate", true, "ignored"),
    ] {
        let (way, warnings) = way("http://core", &[("HTTP_PROXY", url)]);
        assert_eq!(way == "direct", is_direct, "{url}");
        let message = warnings.first().unwrap_or(&way);
        assert!(message.starts_with("the proxy gate") && message.contains("(HTTP_PROXY)"));
        assert!(message.contains(words) && !message.contains("hunter"), "{message}");
    }
}
