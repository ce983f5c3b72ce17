//! What the proxy variables say about the way to Core.

use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;
use url::{Host, ParseError, Url};

use crate::config::{CoreUrl, Environment};

const IS_SOCKS: &str = "is SOCKS, which is not supported; use an HTTP proxy, or NO_PROXY";
const NEEDS_A_NAME: &str = "cannot carry HTTPS to an IPv6 address; give core-url a name";
const ENCODE_THE_LOGIN: &str =
    "is not a valid proxy URL; in a login, write # as %23, / as %2F, ? as %3F and \\ as %5C";

pub enum Route {
    Direct,
    Through(Proxy),
    /// A proxy is asked for that cannot be used. Going round it could break a policy.
    Blocked(String),
}

impl Route {
    pub fn proxy(&self) -> Option<&Proxy> {
        if let Self::Through(proxy) = self { Some(proxy) } else { None }
    }
}

pub struct Proxy {
    variable: &'static str,
    /// It may hold a password, so messages show the `Proxy` and never this.
    pub url: Url,
}

impl fmt::Display for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the proxy {} ({})", self.url.origin().ascii_serialization(), self.variable)
    }
}

/// Calls `warn` for each variable that is ignored.
pub fn route(core: &CoreUrl, environment: &Environment, mut warn: impl FnMut(String)) -> Route {
    let text = |name| environment.get(name).map(|value| value.to_string_lossy());
    // Under CGI, a client's `Proxy` header arrives as HTTP_PROXY.
    let is_cgi = environment.get("REQUEST_METHOD").is_some();
    let mut exemptions = ["NO_PROXY", "no_proxy"].into_iter().filter_map(text);
    if is_cgi || core.is_loopback() || exemptions.any(|list| exempts(&list, core.url())) {
        return Route::Direct;
    }
    let own =
        if core.is_https() { ["HTTPS_PROXY", "https_proxy"] } else { ["HTTP_PROXY", "http_proxy"] };
    for names in [own, ["ALL_PROXY", "all_proxy"]] {
        let first = names.into_iter().find_map(|name| Some((name, text(name)?)));
        let Some((variable, value)) = first else { continue };
        // An env file may leave a CR or quotes around a value.
        let value = value.trim().trim_matches(['"', '\'']);
        let address = value.rsplit('@').next().unwrap_or_default();
        let describe = |problem| format!("the proxy {address:.100} ({variable}) {problem}");
        match parse(value) {
            // reqwest would check the certificate against the address with its brackets.
            Ok(Some(_)) if core.is_https() && matches!(core.url().host(), Some(Host::Ipv6(_))) => {
                return Route::Blocked(describe(NEEDS_A_NAME));
            }
            Ok(Some(url)) => return Route::Through(Proxy { variable, url }),
            Ok(None) if value.is_empty() => {}
            Ok(None) => warn(describe("is not an http:// or https:// URL; it is ignored")),
            Err(problem) => return Route::Blocked(describe(problem)),
        }
    }
    Route::Direct
}

/// Returns `None` for text that names no proxy, and an error for a proxy that cannot be used.
fn parse(value: &str) -> Result<Option<Url>, &'static str> {
    let (scheme, rest) = value.split_once("://").unwrap_or(("http", value));
    let login = rest.rsplit_once('@').map_or("", |(login, _)| login);
    if scheme.to_ascii_lowercase().starts_with("socks") {
        return Err(IS_SOCKS);
    } else if login.contains(['#', '/', '?', '\\']) {
        // Each of these ends a URL's host, so a part of the login would be taken for the proxy.
        return Err(ENCODE_THE_LOGIN);
    }
    match Url::parse(&format!("{scheme}://{rest}")) {
        Err(ParseError::InvalidPort) => Err("has a port that is not valid"),
        parsed => Ok(parsed.ok().filter(|url| matches!(url.scheme(), "http" | "https"))),
    }
}

/// Returns whether a `NO_PROXY` list names Core.
fn exempts(list: &str, core: &Url) -> bool {
    let address = match core.host() {
        Some(Host::Ipv4(address)) => Some(IpAddr::from(address)),
        Some(Host::Ipv6(address)) => Some(address.into()),
        _ => None,
    };
    let name = core.host_str().unwrap_or_default().trim_end_matches('.');
    let names_host = |entry: &str| match address {
        _ if entry == "*" => true,
        Some(address) => {
            entry.trim_matches(['[', ']']).parse() == Ok(address)
                || entry.parse().is_ok_and(|network: IpNet| network.contains(&address))
        }
        None => {
            let domain = entry.trim_start_matches('*').trim_matches('.');
            name.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
        }
    };
    let port = format!(":{}", core.port_or_known_default().unwrap_or_default());
    let list = list.to_ascii_lowercase();
    let mut entries = list.split([',', ';', ' ', '\t', '\r', '\n', '"', '\'']);
    entries.any(|entry| names_host(entry) || entry.strip_suffix(&port).is_some_and(names_host))
}
