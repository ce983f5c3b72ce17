//! What the proxy variables say about the way to Core.

use std::fmt;
use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::Uri;
use hyper::header::HeaderValue;
use ipnet::IpNet;
use percent_encoding::percent_decode_str;
use url::{Host, Url};

use crate::config::{CoreUrl, Environment};

const ENCODE_THE_LOGIN: &str =
    "is not a valid proxy URL; in a login, write # as %23, / as %2F, ? as %3F and \\ as %5C";

pub enum Route {
    Direct,
    Through(Proxy),
    /// A proxy is asked for that cannot be used. Going round it could break a policy.
    Blocked(String),
}

pub struct Proxy {
    variable: &'static str,
    /// Without its login.
    pub url: Url,
    pub authorization: Option<HeaderValue>,
}

impl fmt::Display for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the proxy {} ({})", self.url.as_str().trim_end_matches('/'), self.variable)
    }
}

/// `warn` hears of each variable that is passed over.
pub fn route(core: &CoreUrl, environment: &Environment, mut warn: impl FnMut(String)) -> Route {
    let text = |name| environment.get(name).and_then(|value| value.to_str());
    // Under CGI, a client's `Proxy` header arrives as HTTP_PROXY.
    let is_cgi = environment.get("REQUEST_METHOD").is_some();
    let mut exemptions = ["NO_PROXY", "no_proxy"].into_iter().filter_map(text);
    if is_cgi || core.is_loopback() || exemptions.any(|list| exempts(list, core.url())) {
        return Route::Direct;
    }
    let own =
        if core.is_https() { ["HTTPS_PROXY", "https_proxy"] } else { ["HTTP_PROXY", "http_proxy"] };
    for names in [own, ["ALL_PROXY", "all_proxy"]] {
        let first = names.into_iter().find_map(|name| Some((name, text(name)?)));
        let Some((variable, value)) = first.filter(|(_, value)| !value.trim().is_empty()) else {
            continue;
        };
        let address = value.rsplit('@').next().unwrap_or_default().trim();
        let complaint = |why| format!("the proxy {address:.100} ({variable}) {why}");
        match parse(variable, value) {
            Some(Ok(proxy)) => return Route::Through(proxy),
            Some(Err(why)) => return Route::Blocked(complaint(why)),
            None => warn(complaint(ENCODE_THE_LOGIN) + "; it is ignored"),
        }
    }
    Route::Direct
}

/// `None` if it is no proxy URL at all.
fn parse(variable: &'static str, value: &str) -> Option<Result<Proxy, &'static str>> {
    let uri: Uri = value.parse().ok()?;
    let (scheme, authority) = (uri.scheme_str().unwrap_or("http"), uri.authority()?.as_str());
    if matches!(scheme, "socks4" | "socks4a" | "socks5" | "socks5h") {
        return Some(Err("is SOCKS, which is not supported; use an HTTP proxy, or NO_PROXY"));
    } else if !matches!(scheme, "http" | "https") {
        return None;
    }
    let (login, address) = authority.rsplit_once('@').unwrap_or(("", authority));
    // An `@` further on means that something in the login ended the authority early.
    let is_whole = value.matches('@').count() == authority.matches('@').count();
    let url = Url::parse(&format!("{scheme}://{address}")).ok().filter(|_| is_whole);
    let authorization = (!login.is_empty()).then(|| basic(login));
    Some(url.map(|url| Proxy { variable, url, authorization }).ok_or(ENCODE_THE_LOGIN))
}

fn basic(login: &str) -> HeaderValue {
    let mut pair: Vec<u8> = percent_decode_str(login).collect();
    if !login.contains(':') {
        pair.push(b':');
    }
    let mut header = HeaderValue::try_from(format!("Basic {}", BASE64_STANDARD.encode(pair)))
        .expect("base64 is printable ASCII");
    header.set_sensitive(true);
    header
}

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
